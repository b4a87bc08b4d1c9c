// The control plane that an upgrade is to make of this one, and the checks of it.
import type { HostCertificate } from '../certs/host-certificate.ts';
import { findCertificates } from '../certs/inventory.observe.ts';
import { askFor } from '../cluster/admin-api.ts';
import { chooseEndpoint } from '../control-plane/api-endpoint.observe.ts';
import { observeCarriedFiles } from '../control-plane/carried-files.observe.ts';
import { specifyControlPlane } from '../control-plane/control-plane.observe.ts';
import type { ExistingControlPlane } from '../control-plane/inputs.ts';
import { renderPods } from '../control-plane/manifests.render.ts';
import { checkAuditSpace, checkExtraVolumes } from '../control-plane/preflight.observe.ts';
import type { Session } from '../engine/session.ts';
import { ignoreFailures, tolerateFailures } from '../health/preflight.ts';
import { type ConfigMap, configMapPath } from '../kube/objects.ts';
import type { FileSet } from '../manifests/carried-files.ts';
import { checkControlPlane } from '../manifests/check.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { EDIT_SETTINGS } from '../manifests/config-maps.render.ts';
import { certificatePath } from '../manifests/pki-plan.ts';
import { idsOf } from '../registry/kinds.ts';
import { adminClient } from '../state/admin.ts';
import { BALANCER_HOST, hasLocalBalancer } from '../support/balancer-address.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail, fatal } from '../support/findings.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { addonFindings } from './addons.render.ts';
import { neighboursOf } from './cluster.observe.ts';
import { DROPPED_CHECK, droppedFromPods, droppedGates } from './dropped.observe.ts';
import { ETCD_HEALTH_CHECK, observeEtcd } from './etcd.observe.ts';
import { checkComponents, checkControlPlaneNodes } from './health.observe.ts';
import { checkImages } from './images.ts';
import { filesAfter, replacesEditedFiles } from './settings-change.ts';
import { checkRelease, checkSkew } from './skew.ts';
import type { UpgradeSpec } from './upgrade-spec.ts';
import { type ControlPlaneUpgrade, type Upgrade, isBehind } from './upgrade.render.ts';

interface ControlPlaneInputs extends Upgrade {
  spec: UpgradeSpec;
  existing: ExistingControlPlane;
  /** This run finishes one that was killed, which may have left the API server down. */
  isResumed: boolean;
  /** The cluster's, before a rollout's change. */
  files?: FileSet;
  /** The images of the upgrade's bundle, if it has one. */
  bundled?: string[];
}

type Observed = { controlPlane: ControlPlaneUpgrade; findings: Finding[]; etcdBytes: number };

export async function observeControlPlane(
  run: Session,
  { spec: request, host, cluster, existing, live, isResumed, files, bundled }: ControlPlaneInputs,
): Promise<Observed> {
  const { pods } = existing;
  const { facts } = host.kubelet;
  const node = await chooseEndpoint(run, cluster, { facts, pods });
  const pod = cluster.etcd.local && request.etcdUpgrade !== false ? pods.etcd : undefined;
  const killed = isResumed ? run.unfinished()?.entries.find(({ target }) => target === 'etcd') : undefined;
  // A killed run has checked its step, and may have left etcd or its client's certificate halfway.
  const resumed = typeof killed?.nextTag === 'string' ? { tag: killed.nextTag, dbBytes: 0, findings: [] } : undefined;
  const canGet = async (image: string): Promise<boolean> => {
    if (bundled?.includes(image)) return true;
    const policy = bundled ? { imagePullPolicy: 'Never' as const } : request;
    const findings = await checkImages(run, { socket: facts.criSocket.value, images: [image], policy });
    return findings.every(({ outcome }) => outcome !== 'fail');
  };
  const etcd = pod && (resumed ?? (await observeEtcd(run, cluster, pod, request.ignorePreflightErrors ?? [], canGet)));
  const { change = {} } = request;
  const { id } = (!change.kubeletVersion && filesAfter(change, files)) || {};
  const way = { connect: () => adminClient(run, host.kubeconfig), keys: run.host.target, set: request.newSet };
  const replacesEdits = replacesEditedFiles(change);
  const carried = await observeCarriedFiles(
    run,
    host,
    cluster.certificatesDir,
    id === undefined ? undefined : { id, replacesEdits, isResumed, ...way },
  );
  const spec = await specifyControlPlane(
    { ...run, env: {} },
    { host, node, existing, isUpgrade: true, etcdTag: etcd?.tag, carried },
  );
  const { leaves } = await findCertificates(
    { ...host.config, documents: { ClusterConfiguration: { certificatesDir: cluster.certificatesDir } } },
    run,
  );
  const controlPlane = {
    ...spec,
    certificates: await embeddedOrOwnFile(run, leaves),
    keepsEtcd: !etcd,
    renews: request.certificateRenewal !== false,
    movesKubeconfig: request.movesKubeconfig,
    observedAt: Date.now(),
  };

  const version = cluster.kubernetesVersion;
  const { etcd: etcdPod, ...wanted } = renderPods(spec, host.patches);
  const health = [
    ...(await checkComponents(run, spec, isBehind(spec) && !isResumed)),
    ...(live ? checkControlPlaneNodes(live) : []),
  ];
  const proxy =
    live && (await askFor<ConfigMap>(run, configMapPath('kube-system', 'kube-proxy'), host.kubeconfig))?.answer;
  const proxyConfig = parseYamlFields(proxy?.data?.['config.conf'] ?? '');
  const kubelet = { name: host.name, version: facts.kubeletVersion.value };
  const findings = [
    ...(request.step === 'node' ? [] : checkRelease(version, request)),
    ...(live ? checkSkew(version, neighboursOf(live, kubelet), request.forceUpgrade) : []),
    // New settings may be what a component that is down needs, and a killed run leaves some down.
    ...(isResumed ? [] : isBehind(spec) ? health : tolerateFailures(health)),
    ...ignoreFailures(etcd?.findings ?? [], isResumed ? [ETCD_HEALTH_CHECK] : []),
    ...checkSettings(cluster),
    ...checkBalancerName(cluster, leaves),
    ...(await checkExtraVolumes(run.host, cluster, idsOf(carried))),
    ...(await checkAuditSpace(run.host, cluster, pods)),
    ...droppedFromPods(spec, etcd ? { etcd: etcdPod, ...wanted } : wanted),
    ...droppedGates('kube-proxy', 'the ConfigMap kube-proxy', proxyConfig, version),
    ...(live ? addonFindings(cluster, live.addons) : []),
  ];
  return { controlPlane, findings, etcdBytes: etcd?.dbBytes ?? 0 };
}

/** A kubeconfig that names its certificate's file is somebody else's to renew. */
async function embeddedOrOwnFile({ host }: Session, leaves: HostCertificate[]): Promise<HostCertificate[]> {
  const isOwn = async ({ path }: HostCertificate): Promise<boolean | undefined> =>
    !path.endsWith('.conf') || (await host.target.read(path))?.includes('client-certificate-data');
  const own = await Promise.all(leaves.map(isOwn));
  return leaves.filter((_, index) => own[index]);
}

/** Any other certificate is issued again with the name that it lacks. */
function checkBalancerName(cluster: Cluster, leaves: HostCertificate[]): Finding[] {
  const serving = leaves.find(({ path }) => path === certificatePath('apiserver', cluster.certificatesDir));
  if (!hasLocalBalancer(cluster) || !serving?.isExternal || serving.certificate.checkIP(BALANCER_HOST)) return [];
  const hint = 'Have the external CA issue one that has it, on every control plane.';
  return [
    fatal('Certificates', `${serving.path} lacks the address ${BALANCER_HOST}, which the local balancer needs`, hint),
  ];
}

function checkSettings(cluster: Cluster): Finding[] {
  try {
    checkControlPlane({ cluster });
    return [];
  } catch (error) {
    if (!(error instanceof NodebootError)) throw error;
    return [fail(DROPPED_CHECK, error.message, `${error.hint} The settings are in ${EDIT_SETTINGS}.`)];
  }
}
