import { discoverySpecOf } from '../config/discovery-spec.ts';
import type { DesiredFile } from '../engine/files.ts';
import type { Run } from '../engine/run.ts';
import { isIgnored } from '../health/preflight.ts';
import { pinsOf } from '../pki/inspect.ts';
import type { Identity } from '../state/identity.ts';
import { readRetired } from '../state/retired.ts';
import { NodebootError } from '../support/errors.ts';
import { KUBELET_KUBECONFIG } from '../support/paths.ts';
import type { NodeRequest } from './inputs.ts';

export function otherCluster(found: string, otherwise = ''): NodebootError {
  const hint = `To move it to this cluster, run 'nodeboot reset' first.${otherwise} Nothing was changed.`;
  return new NodebootError('OTHER_IDENTITY', `This host holds another cluster's credentials. ${found}`, hint);
}

/** The pin of a CA that a rotation has replaced still names this node's cluster. */
export async function refuseOtherPins({ host }: Run, { access }: Identity, pins: string[]): Promise<void> {
  const own = pinsOf(access.ca);
  const isNamed = (pin: string): boolean => pins.includes(pin);
  if (pins.length === 0 || own.some(isNamed) || (await readRetired(host.target)).caPins.some(isNamed)) return;
  throw otherCluster(
    `${KUBELET_KUBECONFIG} is for ${access.server}, whose CA has the hash ${own.join(', ')} and not the one given`,
    ' If the CA was rotated, give the new pin, also in /etc/nodeboot.',
  );
}

export const refuseOtherCa = (run: Run, identity: Identity, { ca }: { ca: string }): Promise<void> =>
  refuseOtherPins(run, identity, pinsOf(ca));

/** The CA file as it should be. A file that already holds the cluster's CA, perhaps among others, stays as it is. */
export async function caFile({ host }: Run, { config, spec }: NodeRequest, ca: string): Promise<DesiredFile> {
  const path = discoverySpecOf(config).caCertPath;
  const present = (await host.target.read(path)) ?? '';
  const own = pinsOf(present);
  const wanted = pinsOf(ca);
  if (own.some((pin) => wanted.includes(pin))) return { path, content: present };
  const check = `fileavailable-${path.replaceAll('/', '-')}`.toLowerCase();
  const mayReplace = isIgnored({ check }, spec.ignoredChecks);
  // A CA whose key lies beside it belongs to a control plane, and is never replaced.
  if (own.length > 0 && (!mayReplace || (await host.target.lstat(path.replace(/\.crt$/, '.key'))))) {
    throw otherCluster(`${path} has the hash ${own.join(', ')}`);
  }
  return { path, content: ca };
}
