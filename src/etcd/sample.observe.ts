import type { Api } from '../kube/api.ts';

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
