import type { ControlPlane } from '../../control-plane/cluster.ts';
import { planPki } from '../../control-plane/pki-plan.ts';
import type { Phases } from '../../config/phases.ts';
import { type PkiFile, type ReadFile, completePki, namesOf, readKubeconfig } from '../../pki/cluster-pki.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { NodebootError } from '../../support/errors.ts';
import { ADMIN_KUBECONFIG, CA_CERTIFICATE, KUBELET_CLIENT_PEM, KUBELET_KUBECONFIG } from '../../support/paths.ts';
import { asDesired, readingAhead } from '../control-plane/files.ts';
import type { Pilot } from '../control-plane/launch.ts';
import type { Present } from '../control-plane/present.ts';
import { credentialFiles, kubeconfigFile } from '../node/credentials.ts';
import type { Past } from '../node/past.ts';
import type { Run } from '../run.ts';
import { type Stage, stagePki } from './stages.ts';

export interface Credentials {
  files: DesiredFile[];
  /** Reads the host as it will be with them. */
  read: ReadFile;
  /** The rest, which `writeLater` writes while the kubelet starts. */
  later: Stage[];
}

/** The certificates, keys and kubeconfigs that the host lacks. `mayStage` lets those that only pods need come later. */
export async function makeCredentials(
  run: Run,
  node: ControlPlane,
  phases: Phases,
  mayStage: boolean,
): Promise<Credentials> {
  const onDisk: ReadFile = (path) => run.host.target.read(path);
  const phaseOf = (name: string): string =>
    name.endsWith('.conf') ? `kubeconfig/${name.slice(0, -5)}` : `certs/${name}`;
  // Many move super-admin.conf to a safe place once the cluster is up, and it must not come back.
  const isRetired =
    !phases.alone && (await onDisk(ADMIN_KUBECONFIG)) && (await run.host.target.stat(KUBELET_CLIENT_PEM));
  const wanted = (name: string): boolean => phases.runs(phaseOf(name)) && !(name === 'super-admin.conf' && isRetired);
  const plan = planPki(node);
  const staged =
    mayStage && namesOf(plan).every(wanted) ? await stagePki(plan, onDisk, run.host.system.cpuCount()) : undefined;
  const made = await run.timed('keys', () => staged?.first ?? completePki(plan, onDisk, wanted));
  const read = readingAhead(onDisk, made);

  const rotating = phases.runs('kubelet-finalize') ? await forRotation(read, made) : [];
  const files = inOrder(made.filter(({ path }) => rotating.length === 0 || path !== KUBELET_KUBECONFIG));
  // The kubelet config of the whole cluster looks for the CA in the usual place.
  const ca =
    phases.runs('kubelet-start') &&
    !(await read(CA_CERTIFICATE)) &&
    (await read(`${node.cluster.certificatesDir}/ca.crt`));
  return {
    files: [...files, ...(ca ? [{ path: CA_CERTIFICATE, content: ca }] : []), ...rotating],
    read,
    later: staged?.later ?? [],
  };
}

/** Writes each stage as it is finished, and starts the component that was waiting for it. */
export async function writeLater(run: Run, transaction: Transaction, pilot: Pilot, later: Stage[]): Promise<void> {
  for (const { files, component } of later) {
    const made = await files;
    pilot.waiting.signal.throwIfAborted();
    await transaction.apply(await diffFiles(run.host.target, inOrder(made)));
    if (component) await pilot.roll(component);
  }
}

// With admin.conf last, a run that is cut off never looks like one whose super-admin.conf was moved away.
const inOrder = (files: PkiFile[]): DesiredFile[] =>
  files.toSorted((a, b) => Number(a.path === ADMIN_KUBECONFIG) - Number(b.path === ADMIN_KUBECONFIG)).map(asDesired);

/** Moves a certificate that kubelet.conf embeds to where the kubelet rotates it. kubeadm does so later, with a restart. */
async function forRotation(read: ReadFile, made: PkiFile[]): Promise<DesiredFile[]> {
  if (!(await read(KUBELET_KUBECONFIG))?.includes('client-certificate-data')) return [];
  const access = await readKubeconfig(KUBELET_KUBECONFIG, read);
  if (!access?.certificate || !access.key) return [];
  const isNew = made.some(({ path }) => path === KUBELET_KUBECONFIG) || !(await read(KUBELET_CLIENT_PEM));
  return isNew ? credentialFiles(access, access.certificate, access.key) : [kubeconfigFile(access)];
}

/** A host that has joined a cluster cannot begin another, nor be made into that one's first control plane. */
export async function refuseJoinedNode(
  { host }: Run,
  { identity, state }: Past,
  { pods, record }: Present,
): Promise<void> {
  if (!identity) return;
  const isWorker = !record && !pods['kube-apiserver'] && !(await host.target.stat(ADMIN_KUBECONFIG));
  if (!isWorker && !(state?.command === 'join' && state.cluster)) return;
  throw new NodebootError(
    'OTHER_IDENTITY',
    `This host has joined the cluster at ${identity.access.server}`,
    "To change the node, run its join command again. To make a new cluster here, run 'nodeboot reset' first.",
  );
}
