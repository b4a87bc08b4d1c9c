import { type Api, ApiBusy } from '../kube/api.ts';
import { allow } from '../support/errors.ts';

type Entry = { key: string; mod_revision?: string; value?: string };

const KEYS_IN_PAGE = 4000;
const NEWEST = 8;
const SPREAD = 24;

/**
 * Some of the values whose keys begin with `folder/`, as they are stored: the newest, and others from all times at which
 * they were written. Of the rest only the keys are fetched.
 */
export async function sampleValues(
  etcd: Api,
  folder: string,
  signal: AbortSignal,
): Promise<{ key: string; value: Buffer }[]> {
  const range = (body: object): Promise<{ kvs?: Entry[]; more?: boolean }> =>
    etcd.call('POST', '/v3/kv/range', { body, signal });
  const entries: Entry[] = [];
  // "0" is the character after "/".
  const page = { range_end: btoa(`${folder}0`), limit: KEYS_IN_PAGE, keys_only: true };
  for (let from = `${folder}/`; ; from = `${atob(entries.at(-1)!.key)}\0`) {
    const { kvs = [], more } = await range({ ...page, key: btoa(from) });
    entries.push(...kvs);
    if (!more) break;
  }
  const stride = Math.ceil(entries.length / SPREAD);
  const chosen = entries
    .sort((a, b) => Number(b.mod_revision) - Number(a.mod_revision))
    .filter((_, index) => index < NEWEST || index % stride === 0 || index === entries.length - 1);
  const found = await Promise.all(chosen.map(({ key }) => range({ key })));
  return found.flatMap(({ kvs = [] }) =>
    kvs.map(({ key, value = '' }) => ({ key: atob(key), value: Buffer.from(value, 'base64') })),
  );
}

const VALUES_IN_PAGE = 1000;

/** The key of the first value below `folder/` whose first bytes pass the test. One page of values is held at a time. */
export async function findValue(
  etcd: Api,
  folder: string,
  test: (key: string, value: Buffer) => boolean,
  signal: AbortSignal,
): Promise<string | undefined> {
  for (let from = `${folder}/`, limit = VALUES_IN_PAGE; ;) {
    const body = { key: btoa(from), range_end: btoa(`${folder}0`), limit };
    const page = await etcd
      .call<{ kvs?: Entry[]; more?: boolean }>('POST', '/v3/kv/range', { body, signal })
      // The client refuses a reply that is too large.
      .catch(allow((error) => limit > 1 && error instanceof ApiBusy && error.status === 429));
    limit = page ? Math.min(Math.ceil(limit * 1.25), VALUES_IN_PAGE) : Math.ceil(limit / 4);
    if (!page) continue;
    const { kvs = [], more } = page;
    const found = kvs.find(({ key, value = '' }) => test(atob(key), Buffer.from(value.slice(0, 700), 'base64')));
    if (found || !more) return found && atob(found.key);
    from = `${atob(kvs.at(-1)!.key)}\0`;
  }
}
