import { sameAddress } from '../support/address.ts';
import { type Finding, dataAtRisk, fail, pass, warn } from '../support/findings.ts';
import { minorOf } from '../kubelet/version.ts';
import { checkPort } from '../node/preflight/network.observe.ts';
import type { CheckContext } from '../health/preflight.ts';

/** What a control plane that is about to start needs of its host. */
export interface ControlPlaneNeeds {
  version: string;
  /** The one that etcd listens on, if it runs here. */
  address?: string;
  /** Those of the components that are not here yet. */
  ports: number[];
  /** etcd's folder, unless it is this control plane's already. */
  newDataDir?: string;
  /** The files for an external etcd. */
  etcdFiles: string[];
}

const MIN_CPUS = 2;
const MIN_MEMORY_MIB = 1700;

export async function checkControlPlaneHost(context: CheckContext, needs: ControlPlaneNeeds): Promise<Finding[]> {
  const findings = await Promise.all([
    checkSize(context),
    checkDataDir(context, needs.newDataDir),
    ...needs.ports.map((port) => checkPort(context.host, port)),
    ...needs.etcdFiles.map((path) => checkEtcdFile(context, path)),
  ]);
  const ofAddress = needs.address ? [checkAddress(context, needs.address)] : [];
  return [...findings.flat(), ...ofAddress, ...checkSkew(context, needs.version)];
}

async function checkSize({ host: { system } }: CheckContext): Promise<Finding[]> {
  const cpus = system.cpuCount();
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

export function checkMountedPaths(
  host: CheckContext['host'],
  paths: { path: string; namedBy: string; isRequired: boolean }[],
): Promise<Finding[]> {
  const check = 'ExtraVolumes';
  return Promise.all(
    paths.map(async ({ path, namedBy, isRequired }) => {
      if (await host.files.stat(path)) return pass(check, path);
      const message = `${path}, which ${namedBy} names, does not exist`;
      return isRequired
        ? fail(check, message, 'Put it there first.')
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

function checkAddress({ host }: CheckContext, address: string): Finding {
  const check = 'AdvertiseAddress';
  if (host.system.addresses().some((own) => sameAddress(own.address, address))) return pass(check, address);
  const hint = 'Fix --apiserver-advertise-address. A shared or public address belongs in --control-plane-endpoint.';
  return fail(check, `${address} is not an address of this host, so etcd cannot listen on it`, hint);
}

function checkSkew({ kubeletVersion }: CheckContext, version: string): Finding[] {
  const behind = minorOf(version) - minorOf(kubeletVersion);
  const message = `Kubelet ${kubeletVersion} is not supported with a ${version} control plane`;
  const hint = 'A kubelet may be up to three minor versions older, and never newer.';
  if (behind < 0) return [fail('KubeletVersion', message, hint)];
  return behind > 3 ? [warn('KubeletVersion', message, hint)] : [];
}
