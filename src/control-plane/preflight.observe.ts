import { type Run, clientOf } from '../engine/run.ts';
import { tolerateFailures } from '../health/preflight.ts';
import { hasAddress } from '../host/addresses.ts';
import type { Host } from '../host/host.ts';
import { minorOf } from '../kubelet/version.ts';
import {
  type Cluster,
  type ControlPlane,
  type ExternalEtcd,
  apiServiceAddress,
  localServer,
  argOf,
} from '../manifests/cluster.ts';
import { healthOf } from '../manifests/components.render.ts';
import { AUDIT_BYTES, AUDIT_FOLDER, isHardened } from '../manifests/hardening.ts';
import { mountedPathsOf } from '../manifests/mounts.ts';
import { flagOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { proxyFor } from '../net/proxy.ts';
import type { Check, CheckContext } from '../node/inputs.ts';
import { checkPort } from '../node/preflight/network.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, dataAtRisk, fail, pass, unknown, warn } from '../support/findings.ts';
import { isWithin } from '../support/paths.ts';
import { formatSize } from '../support/text.ts';
import type { ExistingControlPlane } from './inputs.ts';

const MIN_CPUS = 2;
const MIN_MEMORY_MIB = 1700;

/** The checks of a control plane's host. `getsEtcdFiles` says that the run will write an external etcd's files. */
export function controlPlaneCheck(
  run: Run,
  node: ControlPlane,
  { pods, hasRun }: Pick<ExistingControlPlane, 'pods' | 'hasRun'>,
  getsEtcdFiles = false,
): Check {
  const { local, external } = node.cluster.etcd;
  const added = COMPONENTS.filter((name) => !hasRun && !pods[name]);
  const ports = added.flatMap((name) => (name !== 'etcd' ? healthOf(name, node).port : local ? [2379, 2380] : []));
  const etcdFiles = getsEtcdFiles ? [] : [external?.caFile, external?.certFile, external?.keyFile];
  return async (context) => {
    const findings = await Promise.all([
      checkSize(context),
      checkAuditSpace(context.host, node.cluster, pods),
      checkDataDir(context, added.includes('etcd') ? local?.dataDir : undefined),
      ...ports.map((port) => checkPort(context.host, port)),
      ...etcdFiles.filter((path) => path !== undefined).map((path) => checkEtcdFile(context, path)),
    ]);
    return [
      ...findings.flat(),
      ...(local ? [checkAddress(context, node.address, hasRun)] : []),
      ...checkSkew(context, node.cluster.kubernetesVersion),
      ...checkProxy(run, node),
    ];
  };
}

async function checkSize({ host: { system } }: CheckContext): Promise<Finding[]> {
  const cpus = await system.cpuCount();
  const memory = Math.floor((await system.memory()).totalBytes / 2 ** 20);
  const hint = 'Use a larger machine.';
  return [
    cpus < MIN_CPUS
      ? fail('NumCPU', `A control plane needs ${MIN_CPUS} CPUs, and this host has ${cpus}`, hint)
      : pass('NumCPU', `${cpus} CPUs`),
    memory < MIN_MEMORY_MIB
      ? fail('Mem', `A control plane needs ${MIN_MEMORY_MIB} MiB of memory, and this host has ${memory}`, hint)
      : pass('Mem', `${memory} MiB of memory`),
  ];
}

/** The log's size is bounded. Before it begins, there must be room for it, and as much again for an etcd on that disk. */
export async function checkAuditSpace(
  { target }: Host,
  cluster: Cluster,
  pods: ExistingControlPlane['pods'],
): Promise<Finding[]> {
  const isOwn = isHardened(cluster) && argOf(cluster.apiServer, 'audit-log-path')?.startsWith(AUDIT_FOLDER);
  if (!isOwn || flagOfPod(pods['kube-apiserver'], 'audit-log-path')) return [];
  const free = await target.freeBytes(AUDIT_FOLDER);
  const message = `The audit log needs ${formatSize(2 * AUDIT_BYTES)} free in ${AUDIT_FOLDER}, and ${formatSize(free)} are`;
  const hint = 'Free some space, or mount a disk there.';
  return [free < 2 * AUDIT_BYTES ? fail('AuditDisk', message, hint) : pass('AuditDisk', message)];
}

export async function checkDataDir(
  { host }: Pick<CheckContext, 'host'>,
  folder: string | undefined,
): Promise<Finding[]> {
  if (!folder) return [];
  const check = `DirAvailable-${folder.replaceAll('/', '-')}`;
  if (!(await host.target.stat(`${folder}/member`))) return [pass(check, `${folder} holds no etcd data`)];
  const hint = 'Move it away. If it is a restored snapshot, ignore this check.';
  return [dataAtRisk(check, `${folder} holds the data of an earlier etcd`, hint)];
}

/** `coming` are the files that the run will write. */
export function checkExtraVolumes(
  host: Host,
  { apiServer, controllerManager, scheduler, certificatesDir }: Cluster,
  coming: string[] = [],
): Promise<Finding[]> {
  const check = 'ExtraVolumes';
  const paths = [apiServer, controllerManager, scheduler].flatMap((extras) => mountedPathsOf(extras, certificatesDir));
  return Promise.all(
    paths.map(async ({ path, namedBy, isRequired }) => {
      if (coming.some((file) => isWithin(file, path)) || (await host.files.stat(path))) return pass(check, path);
      const message = `${path}, which ${namedBy} names, does not exist`;
      return isRequired
        ? fail(check, message, 'Put it there first. A rollout carries a file that is named with --file.')
        : warn(check, message, 'It would become a folder.');
    }),
  );
}

async function checkEtcdFile({ host }: CheckContext, path: string): Promise<Finding> {
  const check = 'ExternalEtcdClientCertificates';
  return (await host.files.stat(path))
    ? pass(check, path)
    : fail(check, `${path} does not exist`, 'Copy it from etcd, or fix etcd.external.');
}

function checkAddress({ host }: CheckContext, address: string, hasRun: boolean): Finding {
  const check = 'AdvertiseAddress';
  if (hasAddress(host.system, address)) return pass(check, address);
  const hint = hasRun
    ? 'If the host has a new one, name it with --apiserver-advertise-address to move there.'
    : 'Fix --apiserver-advertise-address. A shared or public address belongs in --control-plane-endpoint.';
  return fail(check, `${address} is not an address of this host, so etcd cannot listen on it`, hint);
}

function checkSkew({ kubeletVersion }: CheckContext, version: string): Finding[] {
  const behind = minorOf(version) - minorOf(kubeletVersion);
  const message = `Kubelet ${kubeletVersion} is not supported with a ${version} control plane`;
  const hint = 'A kubelet may be up to three minor versions older, and never newer.';
  if (behind < 0) return [fail('KubeletVersion', message, hint)];
  return behind > 3 ? [warn('KubeletVersion', message, hint)] : [];
}

function checkProxy({ env }: Run, node: ControlPlane): Finding[] {
  const servers = [node, { ...node, address: apiServiceAddress(node.cluster) }].map(localServer);
  const proxied = servers.filter((server) => proxyFor(server, env)).join(' and ');
  const hint =
    "The control plane's pods inherit it. Add the nodes' addresses and the service and pod subnets to no_proxy.";
  return proxied ? [warn('HTTPProxyCIDR', `https_proxy applies to ${proxied}`, hint)] : [];
}

const ETCD_CHECK = 'ExternalEtcdVersion';

/** An API server whose etcd does not answer says so only after 20 seconds, and not why. */
export async function checkExternalEtcd(run: Run, etcd: ExternalEtcd): Promise<Finding[]> {
  const { host, signal } = run;
  const urls = (etcd.httpEndpoints ?? etcd.endpoints).filter((url) => url.startsWith('https://'));
  if (urls.length === 0) return [unknown(ETCD_CHECK, 'The external etcd is reached without TLS, and is not checked')];
  const read = async (path: string | undefined): Promise<string | undefined> => path && host.files.read(path);
  const [ca, certificate, key] = await Promise.all([etcd.caFile, etcd.certFile, etcd.keyFile].map(read));
  const ask = async (url: string): Promise<Finding> => {
    const api = clientOf(run, { server: new URL(url).origin, ca, certificate, key, direct: true });
    try {
      const { etcdserver } = await api.call<{ etcdserver?: string }>('GET', '/version', { signal });
      return pass(ETCD_CHECK, `etcd ${etcdserver} answers at ${url}`);
    } catch (error) {
      if (!(error instanceof NodebootError) || signal.aborted) throw error;
      return fail(ETCD_CHECK, error.message, 'Check that etcd runs, and the endpoints and files in etcd.external.');
    }
  };
  const findings = await Promise.all(urls.map(ask));
  return findings.some(({ outcome }) => outcome === 'pass') ? tolerateFailures(findings) : findings;
}
