// From the add-ons that a command names to those that the cluster is to have.
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { invalidConfig } from '../config/problems.ts';
import type { Api } from '../kube/api.ts';
import type { AddonIds, AddonsChange } from '../kube/settings.observe.ts';
import { objectName } from '../support/object.ts';
import { someOf } from '../support/text.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { type Addon, type Manifest, keyOf } from './addon.ts';
import { type Copy, fetchCopy, listCopies, missingCopy } from './copies.ts';
import { mayPrune } from './kinds.ts';
import { refuseDuplicates } from './read.observe.ts';

export interface PlannedAddons {
  change: AddonsChange;
  /** All that the cluster is to have. */
  copies: Copy[];
}

const objectsOf = ({ manifests }: Addon): unknown[] => manifests.map(({ object }) => object);

/** The stored add-ons, with the given ones in place of those of the same name, and without the `removed` ones. */
export async function planAddons(
  api: Api,
  waiting: Waiting,
  stored: AddonIds,
  { given, removed = [] }: { given: Addon[]; removed?: string[] },
): Promise<PlannedAddons> {
  const all = await retry(waiting, () => listCopies(api, waiting.signal));
  const copyOf = (name: string): Copy | undefined => all.find(({ id }) => id === stored[name]);
  const names = given.map(({ name }) => name);
  for (const name of removed) {
    if (names.includes(name)) throw invalidConfig([`The add-on ${name} is both given and removed`], 'Choose one.');
    const has = someOf(Object.keys(stored), 20) || 'none';
    if (!Object.hasOwn(stored, name))
      waiting.reporter.warn(`The cluster has no add-on ${name}, but ${has}.`, 'INPUT_UNUSED');
  }

  const staying = Object.entries(stored).flatMap(([name, id]) => {
    if ([...names, ...removed].includes(name)) return [];
    return copyOf(name) ?? throwError(missingCopy(name, id));
  });
  const fresh = given.map((addon): Copy => {
    refuseStranger(addon, copyOf(addon.name));
    const isSame = (copy?: Copy): boolean =>
      copy?.name === addon.name && isDeepStrictEqual(objectsOf(copy), objectsOf(addon));
    return { ...addon, id: [copyOf(addon.name), ...all].find(isSame)?.id ?? randomBytes(10).toString('hex') };
  });
  const copies = [...staying, ...fresh];
  refuseDuplicates(copies);
  warnOfKept(
    waiting,
    [...names, ...removed].flatMap((name) => copyOf(name)?.manifests ?? []),
    copies,
  );
  return { copies, change: { ids: Object.fromEntries(copies.map(({ name, id }) => [name, id])), given: names } };
}

const throwError = (error: Error): never => {
  throw error;
};

/** Many projects call their manifest install.yaml, and the second would prune the first. */
function refuseStranger({ name, manifests }: Addon, earlier: Addon | undefined): void {
  const keysOf = (some: Manifest[]): string[] => some.map(({ object }) => keyOf(object));
  const keys = new Set(keysOf(manifests));
  if (
    !earlier?.manifests.some(({ object }) => mayPrune(object)) ||
    keysOf(earlier.manifests).some((key) => keys.has(key))
  )
    return;
  throw invalidConfig(
    [`${manifests[0]?.origin}: the cluster has an add-on named ${name}, which shares no object with this one`],
    `Give this one another file name. To take the other away as well, add --remove-addon ${name}.`,
  );
}

function warnOfKept({ reporter }: Waiting, earlier: Manifest[], copies: Copy[]): void {
  const keys = new Set(copies.flatMap(({ manifests }) => manifests.map(({ object }) => keyOf(object))));
  const kept = earlier.flatMap(({ object }) => (keys.has(keyOf(object)) || mayPrune(object) ? [] : objectName(object)));
  if (kept.length > 0)
    reporter.warn(
      `No add-on has these any more, and they stay, since they may hold data: ${someOf(kept, 20)}.`,
      'LEFT_OVER',
    );
}

/** For a change whose copies the cluster has. */
export const fetchCopies = (api: Api, { ids }: AddonsChange, signal: AbortSignal): Promise<Copy[]> =>
  Promise.all(Object.entries(ids).map(([name, id]) => fetchCopy(api, name, id, signal)));
