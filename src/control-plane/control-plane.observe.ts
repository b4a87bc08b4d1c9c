import { type DesiredFile, textAt } from '../engine/files.ts';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Cri } from '../host/cri/cri.ts';
import type { Files } from '../host/files.ts';
import { FLEX_VOLUME, TRUST_FOLDERS } from '../manifests/components.render.ts';
import { etcdImageOf, imageOf, kubeadmEtcdTag } from '../manifests/images.ts';
import { OWN_CLIENT, certificatePath } from '../manifests/pki-plan.ts';
import type { ObservedNode } from '../node/inputs.ts';
import { parseCertificates } from '../pki/inspect.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { withRuntime } from '../runtime/connection.ts';
import { readRetired } from '../state/retired.ts';
import type { Fields } from '../support/data.ts';
import {
  ADMIN_KUBECONFIG,
  CA_CERTIFICATE,
  KUBELET_CLIENT_PEM,
  MANIFESTS_FOLDER,
  SUPER_ADMIN_KUBECONFIG,
} from '../support/paths.ts';
import { silentReporter } from '../support/reporter.ts';
import { chooseEndpoint, endpointInConfig } from './api-endpoint.observe.ts';
import { observeCarriedFiles } from './carried-files.observe.ts';
import { startingRecord } from './cluster-objects.render.ts';
import { readExistingControlPlane, withStoredSettings } from './existing.observe.ts';
import { observeHardeningFiles } from './hardening-files.observe.ts';
import type { ControlPlaneSpec } from './inputs.ts';
import { proxyEnvOf, renderPods, versionBehind } from './manifests.render.ts';
import { pkiResources } from './pki.render.ts';
import { podResources } from './pods.render.ts';

type KnownParts = Pick<ControlPlaneSpec, 'host' | 'node' | 'existing' | 'ignoresRecord' | 'isUpgrade' | 'etcdTag'> & {
  joins?: boolean;
  shared?: DesiredFile[];
  /** By default, it keeps the files that rollouts have carried here. */
  carried?: ControlPlaneSpec['carried'];
};

/** Adds what a control plane's resources depend on of the host. A control plane that `joins` becomes a member of an existing etcd. */
export async function specifyControlPlane(run: Run, found: KnownParts): Promise<ControlPlaneSpec> {
  const { joins, shared = [], ...given } = found;
  const { host, node, existing, ignoresRecord } = given;
  const has = async (path: string): Promise<boolean> => (await run.host.target.stat(path)) !== undefined;
  const files = readingAhead(run, shared);
  const ca = await files.read(`${node.cluster.certificatesDir}/ca.crt`);
  const hasFolder = await Promise.all(TRUST_FOLDERS.map(has));
  const credentials = [KUBELET_CLIENT_PEM, ADMIN_KUBECONFIG, SUPER_ADMIN_KUBECONFIG];
  const [hasRotated, hasAdmin, hasSuperAdmin] = await Promise.all(credentials.map(has));
  // A whole run writes the API server's manifest only when etcd has its vote.
  const isMember = existing.hasRun && existing.pods['kube-apiserver'] && !ignoresRecord;
  const hasCaKey = !ca || (await files.read(`${node.cluster.certificatesDir}/ca.key`)) !== undefined;
  const [signer, another] = parseCertificates(ca ?? '');
  const carried = found.carried ?? (await observeCarriedFiles(run, host, node.cluster.certificatesDir));
  const isFounder = !existing.hasRun && !joins;
  const inputs = {
    ...given,
    etcdTag: given.etcdTag ?? (existing.pods.etcd ? undefined : await findPreloadedEtcd(run, found)),
    shared,
    carried: [...(await observeHardeningFiles(files, node.cluster, existing.pods, isFounder)), ...carried],
    retiredKeys: (await readRetired(run.host.target)).certificateKeys,
    trustFolders: TRUST_FOLDERS.filter((_, index) => hasFolder[index]),
    isFlexFolderReadOnly: await isAbsentAndReadOnly(run.host.target, FLEX_VOLUME.hostPath),
    hasCaKey,
    signingCa: hasCaKey && another ? signer?.toString() : undefined,
    proxyEnv: proxyEnvOf(run.env, existing.pods),
    joinsEtcd: Boolean(joins && node.cluster.etcd.local && !isMember),
    isSuperAdminRetired: Boolean(hasRotated && hasAdmin && !hasSuperAdmin),
    hasStaticPods: (await run.host.target.list(MANIFESTS_FOLDER)).some((name) => !name.startsWith('.')),
  };
  // An upgrade sees to the cluster's objects itself, so no later init takes them for changes of its own.
  const recorded = given.isUpgrade ? { ...existing, cluster: node.cluster } : existing;
  const spec = { ...inputs, record: startingRecord({ ...inputs, existing: recorded }, ca ?? '') };
  const behind = existing.hasRun && !ignoresRecord && versionBehind(spec, renderPods(spec, host.patches));
  const versions = `they run ${behind}, and not ${node.cluster.kubernetesVersion}`;
  if (behind)
    run.reporter.warn(
      `The manifests are left as they are: ${versions}. See 'nodeboot upgrade node'.`,
      'SETTING_PENDING',
    );
  return spec;
}

/** The host's files as they will be once these are written. */
export function readingAhead({ host }: Run, files: DesiredFile[]): Reader {
  return { read: async (path) => textAt(files, path) ?? host.target.read(path) };
}

/**
 * For `status`: the certificates, kubeconfigs and manifests that a control plane should have by the cluster's `stored`
 * ClusterConfiguration, or without that, by its own record.
 */
export async function storedControlPlane(run: Run, host: ObservedNode, stored?: Fields): Promise<Resource[]> {
  const own = await readExistingControlPlane(run, false);
  const existing = stored ? withStoredSettings(own, stored) : own;
  const { cluster, pods, hasRun } = existing;
  if (!cluster) return [];
  const given = endpointInConfig(host.config);
  const node = await chooseEndpoint(run, cluster, { facts: host.kubelet.facts, pods, given, mayMove: !hasRun });
  // The caller's proxy settings are not the control plane's, and another probe reports a version that is behind.
  const spec = await specifyControlPlane({ ...run, env: {}, reporter: silentReporter }, { host, node, existing });
  // A control plane of kubeadm's has none, and works.
  const optional = certificatePath(OWN_CLIENT, cluster.certificatesDir);
  return [...pkiResources(spec, [CA_CERTIFICATE]).filter(({ id }) => id !== optional), ...podResources(spec)];
}

const isAbsentAndReadOnly = async (files: Files, path: string): Promise<boolean> =>
  !(await files.stat(path)) && (await files.diskState(path)) === 'read-only';

/** A host that was prepared from kubeadm's list of images may have no way to get nodeboot's newer etcd. */
async function findPreloadedEtcd(run: Run, { host, node: { cluster } }: KnownParts): Promise<string | undefined> {
  const tag = host.isLive ? kubeadmEtcdTag(cluster) : undefined;
  if (!tag) return undefined;
  const isOnlyOne = async (cri: Cri): Promise<boolean> =>
    !(await cri.hasImage(imageOf(cluster, 'etcd'))) && cri.hasImage(etcdImageOf(cluster, tag));
  // Whether a runtime answers is for a preflight check to say.
  return (await withRuntime(run, host.kubelet.facts.criSocket.value, isOnlyOne).catch(() => false)) ? tag : undefined;
}
