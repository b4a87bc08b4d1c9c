import { CREDENTIAL_NAMES, credentialEntry } from '../../control-plane/pki-plan.ts';
import type { Component } from '../../control-plane/static-pod.ts';
import { AUTHORITIES, type PkiFile, type PkiPlan, type ReadFile, completePki, namesOf } from '../../pki/cluster-pki.ts';
import { stockKeys } from '../../pki/keys.ts';
import { inBackground } from '../../support/waiting.ts';
import { readingAhead } from '../control-plane/files.ts';

/** Credentials that are still being made, and the component that can start once they are written. */
export interface Stage {
  files: Promise<PkiFile[]>;
  component?: Component;
}

const usedBy = (component: Component): string[] =>
  CREDENTIAL_NAMES.filter((name) => credentialEntry(name).usedBy === component);

const FOR_ETCD = ['etcd-ca', ...usedBy('etcd')];
const FOR_API_SERVER = ['front-proxy-ca', 'sa', ...usedBy('kube-apiserver')];

// Syncing a file needs one of Node.js's four pool threads too.
const MAX_THREADS = 3;

/**
 * Makes a new cluster's credentials in the order of their use, so that the slow RSA keys overlap the start of the
 * kubelet and of etcd. `first` is what the kubelet needs. Undefined when a later stage could find fault with a file on
 * the host, since that must be known before the host is changed.
 */
export async function stagePki(
  plan: PkiPlan,
  read: ReadFile,
  cpuCount: number,
): Promise<{ first: Promise<PkiFile[]>; later: Stage[] } | undefined> {
  const given = await findGiven(plan, read);
  if (!given) return undefined;
  const urgent = ['ca', ...FOR_ETCD, ...FOR_API_SERVER];
  // The kubelet's key is of another kind, and quick to make.
  const keyed = namesOf(plan).filter((name) => name !== 'kubelet.conf' && !given.includes(name));
  const rest = keyed.filter((name) => !urgent.includes(name));
  const width = Math.min(cpuCount, MAX_THREADS);
  const stock = stockKeys(plan.algorithm, keyed.length - rest.length, width);

  let made: Promise<PkiFile[]> = Promise.resolve([]);
  const make = (names: string[], openStock = (): typeof stock => stock): Promise<PkiFile[]> => {
    const earlier = made;
    const own = earlier.then((files) =>
      completePki({ ...plan, newKey: openStock() }, readingAhead(read, files), (name) => names.includes(name)),
    );
    made = inBackground(Promise.all([earlier, own]).then((lists) => lists.flat()));
    return own;
  };
  return {
    first: make(['ca', 'kubelet.conf', ...given]),
    later: [
      { files: make(FOR_ETCD), component: 'etcd' },
      { files: make(FOR_API_SERVER), component: 'kube-apiserver' },
      // These have until the API server answers, and leave it a core.
      { files: make(rest, () => stockKeys(plan.algorithm, rest.length, Math.max(1, width - 1))) },
    ],
  };
}

/** The CAs and the `sa` key that the user has put in place. Undefined if there is a credential, or half a CA. */
async function findGiven({ folder, authorities, credentials }: PkiPlan, read: ReadFile): Promise<string[] | undefined> {
  const count = async (...paths: string[]): Promise<number> =>
    (await Promise.all(paths.map(read))).filter((text) => text !== undefined).length;
  const pair = (path: string): string[] => [`${path}.crt`, `${path}.key`];
  if ((await count(...credentials.flatMap(({ path, server }) => (server ? [path] : pair(path))))) > 0) return undefined;
  const found = await Promise.all(authorities.map((name) => count(...pair(`${folder}/${AUTHORITIES[name].file}`))));
  if (found.includes(1)) return undefined;
  const hasSigningKey = (await count(`${folder}/sa.key`, `${folder}/sa.pub`)) > 0;
  return [...authorities.filter((_, index) => found[index]), ...(hasSigningKey ? ['sa'] : [])];
}
