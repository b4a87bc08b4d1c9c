// Whether each API server can read every Secret. Each decrypts them all for its cache, so the cache tells at no cost:
// at a Secret that it cannot read, it first stops following etcd, and half a minute later stops answering.
import { clientOf } from '../engine/run.ts';
import { type Observation, type Probing, ask, failing, healthy, unclear } from '../health/probe.ts';
import { type Api, ApiBusy, find } from '../kube/api.ts';
import { listAll } from '../kube/follow.ts';
import { API_ENDPOINTS_PATH, type Endpoints, type Metadata, serversOf } from '../kube/objects.ts';
import { ENCRYPTION_FLAG, readEncryption } from '../manifests/encryption.ts';
import { flagOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { adminAccess, adminClient } from '../state/admin.ts';
import { NodebootError } from '../support/errors.ts';
import { TimedOut, withDeadline } from '../support/waiting.ts';

type Stored = { metadata: Metadata };

/** An API server, and the revision that its cache of Secrets has reached, or why it does not say. */
type Cache = { api: Api; revision?: number; error?: NodebootError };

const SECRETS = '/api/v1/secrets';
// With a revision, only the cache answers. No Secret has this name.
const FROM_CACHE = '/api/v1/namespaces/kube-system/secrets?resourceVersion=1&fieldSelector=metadata.name%3Dnodeboot';
const SAMPLES = 5;
// A watch sends what has happened at once, and has no way to say that this was all.
const WATCH_MS = 200;

export async function probeSecrets(probing: Probing): Promise<Observation[]> {
  const pod = probing.subject.pods['kube-apiserver'];
  const servers = pod && (await ask(probing, findServers, 0.4)).value;
  if (!servers) return [];
  const caches = await Promise.all(servers.map((api) => readCache(probing, api)));
  const [own] = caches as [Cache];
  // A key that a reload has dropped leaves the cache as it was.
  const reloads = flagOfPod(pod, `${ENCRYPTION_FLAG}-automatic-reload`) === 'true';
  const findFault = async (cache: Cache): Promise<string | undefined> => {
    const question = (asking: Probing): Promise<string | undefined> =>
      findUnreadable(asking, cache, caches, reloads && cache === own);
    const { value, error } = await ask(probing, question, 0.9);
    return value ?? reasonOf(error);
  };
  const faults = await Promise.all(caches.map(findFault));

  const encryption = await readEncryption(pod, probing.host.target);
  const file = encryption?.hostPath ?? `--${ENCRYPTION_FLAG} and its file`;
  const hint = `Give every control plane the same ${file}, with all keys that any of them has written with, and restart the API servers. Keys that differ and have one name are both listed.`;
  const failures = caches.flatMap(({ api }, index) => {
    const who = index === 0 ? 'This API server' : `The API server ${api.server}`;
    const breaks = index === 0 ? [...COMPONENTS.slice(1), 'endpoint'] : [];
    return faults[index]
      ? failing(`${who} lacks an encryption key that the cluster's data needs: ${faults[index]}`, hint, { breaks })
      : [];
  });
  if (failures.length > 0 || !encryption || flagOfPod(pod, 'watch-cache') === 'false') return failures;
  if (own.error)
    return isLoading(own.error)
      ? [unclear('This API server has not loaded its Secrets', 'Look again in a moment.')]
      : [];
  return [healthy('This API server can read every Secret')];
}

/** This host's first. A probe runs no credential plugin. */
async function findServers(probing: Probing): Promise<Api[] | undefined> {
  const access = await adminAccess(probing.host.target);
  if (access.plugin) return undefined;
  const own = await adminClient(probing);
  const others = serversOf(await find<Endpoints>(own, API_ENDPOINTS_PATH, probing.signal)).filter(
    (server) => server !== own.server,
  );
  return [own, ...others.map((server) => clientOf(probing, { ...access, server, direct: true }))];
}

async function readCache(probing: Probing, api: Api): Promise<Cache> {
  const { value, error } = await ask(probing, ({ signal }) => api.call<Stored>('GET', FROM_CACHE, { signal }), 0.5);
  return { api, revision: value && Number(value.metadata.resourceVersion), error };
}

/** Before 1.31, a cache that is not ready keeps a request waiting. */
const isLoading = (error: NodebootError): boolean => error instanceof ApiBusy || error instanceof TimedOut;

/** The API server's words, if it has failed on a stored value and not on etcd. */
function reasonOf(error: unknown): string | undefined {
  if (!(error instanceof ApiBusy) || error.message.includes('etcdserver')) return undefined;
  return /(?<=Internal error occurred: ).*|unable to transform key.*|corrupt object.*/.exec(error.message)?.[0];
}

async function findUnreadable(
  { signal }: Probing,
  { api, revision = 0, error }: Cache,
  all: Cache[],
  samples: boolean,
): Promise<string | undefined> {
  // A list then comes from etcd, and ends at the first that cannot be read.
  if (error)
    return (
      reasonOf(error) ??
      (isLoading(error) ? listAll(api, SECRETS, () => false, signal).then(() => undefined) : undefined)
    );

  const newest = all.reduce((best, cache) => ((cache.revision ?? 0) > (best.revision ?? 0) ? cache : best));
  const suspects = newest.revision! > revision ? await writtenSince(newest.api, revision, signal) : [];
  if (samples && suspects.length === 0)
    suspects.push(
      ...(await api.call<{ items: Stored[] }>('GET', `${SECRETS}?limit=${SAMPLES}`, { signal, isList: true })).items,
    );
  for (const { namespace, name } of suspects.map(({ metadata }) => metadata)) {
    const reason = await find(api, `/api/v1/namespaces/${namespace}/secrets/${name}`, signal).then(
      () => undefined,
      reasonOf,
    );
    if (reason) return `it cannot read the Secret ${namespace}/${name}: ${reason}`;
  }
  return undefined;
}

/** The first Secrets that were written after a revision. A cache that has stopped has done so at one of them. */
async function writtenSince(api: Api, revision: number, outer: AbortSignal): Promise<Stored[]> {
  const written: Stored[] = [];
  try {
    await withDeadline(outer, WATCH_MS, async (signal) => {
      for await (const { type, object } of api.watch<Stored>(
        `${SECRETS}?watch=true&resourceVersion=${revision}`,
        signal,
      ))
        if (type !== 'DELETED' && written.push({ metadata: object.metadata }) === SAMPLES) return;
    });
  } catch (error) {
    if (!(error instanceof NodebootError)) throw error;
    // A server that has just started names the first revision that it knows.
    const oldest = Number(/too old resource version: \d+ \((\d+)\)/.exec(error.message)?.[1]);
    if (oldest > revision) return writtenSince(api, oldest, outer);
  }
  return written;
}
