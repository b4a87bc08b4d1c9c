// An API server writes an object that it has read with another key than its first, even if nothing in it changes.
import type { Run } from '../../engine/run.ts';
import { type Api, ApiError, find } from '../../kube/api.ts';
import { listAll } from '../../kube/follow.ts';
import type { Metadata } from '../../kube/objects.ts';
import { eachAtMost } from '../../support/pool.ts';
import { retry, withAbort } from '../../support/waiting.ts';

const AT_ONCE = 16;
const onlyMetadata = (kind: string): string => `application/json;as=${kind};g=meta.k8s.io;v=v1, application/json`;

/**
 * Writes every object of these resources again, which are named as in an encryption config. No object's content leaves
 * the API server. Gives the first refusal, if there was one.
 */
export async function rewriteAll(run: Run, api: Api, resources: string[]): Promise<string | undefined> {
  const lister: Api = {
    ...api,
    call: (method, path, options) =>
      api.call(method, path, { ...options, accept: onlyMetadata('PartialObjectMetadataList') }),
  };
  let refusal: string | undefined;
  for (const { root, name } of await retry(run, () => locate(api, resources, run.signal))) {
    const paths = new Set<string>();
    const note = ({ metadata }: { metadata?: Metadata }): boolean => {
      const { namespace, name: own = '' } = metadata ?? {};
      paths.add(`${root}${namespace ? `/namespaces/${namespace}` : ''}/${name}/${encodeURIComponent(own)}`);
      return false;
    };
    await retry(run, () => listAll(lister, `${root}/${name}`, note, run.signal));
    run.reporter.step(`Writing ${paths.size} ${name} again`);
    await withAbort(run.signal, (signal, fail) =>
      eachAtMost(AT_ONCE, [...paths], { signal, fail }, async (path) => {
        const options = { body: {}, signal, accept: onlyMetadata('PartialObjectMetadata') };
        await retry({ ...run, signal }, () => api.call('PATCH', path, options)).catch((error: unknown) => {
          if (!(error instanceof ApiError)) throw error;
          if (error.status !== 404) refusal ??= error.message;
        });
      }),
    );
  }
  return refusal;
}

interface Groups {
  groups?: { name: string; preferredVersion?: { groupVersion: string } }[];
}

async function locate(api: Api, resources: string[], signal: AbortSignal): Promise<{ root: string; name: string }[]> {
  const wanted = resources
    .map((resource) => /^([^.]*)\.?(.*)$/.exec(resource)!)
    .map(([, name, group]) => ({ name: name!, group }));
  if (wanted.every(({ name, group }) => name !== '*' && !group))
    return wanted.map(({ name }) => ({ root: '/api/v1', name }));
  const { groups = [] } = await api.call<Groups>('GET', '/apis', { signal });
  const roots = [
    { own: '', root: '/api/v1' },
    ...groups.map(({ name, preferredVersion }) => ({ own: name, root: `/apis/${preferredVersion?.groupVersion}` })),
  ];
  const found = roots.map(async ({ own, root }) => {
    const names = wanted.filter(({ group }) => group === own || group === '*').map(({ name }) => name);
    const served =
      names.length > 0 ? await find<{ resources?: { name: string; verbs: string[] }[] }>(api, root, signal) : undefined;
    return (served?.resources ?? [])
      .filter(
        ({ name, verbs }) =>
          ['list', 'patch'].every((verb) => verbs.includes(verb)) && (names.includes(name) || names.includes('*')),
      )
      .map(({ name }) => ({ root, name }));
  });
  return (await Promise.all(found)).flat();
}
