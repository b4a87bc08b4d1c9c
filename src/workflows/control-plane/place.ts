import { proxyFor } from '../../cluster/proxy.ts';
import {
  type Cluster,
  type ControlPlane,
  DEFAULT_API_PORT,
  apiServiceAddress,
  localServer,
  subnetsOf,
} from '../../control-plane/cluster.ts';
import { healthOf } from '../../control-plane/components.ts';
import { flagOfPod } from '../../control-plane/read-pod.ts';
import { detectAdvertiseAddress } from '../../detect/advertise-address.ts';
import type { Facts } from '../../detect/facts.ts';
import { type ControlPlaneNeeds, checkControlPlaneHost } from '../../preflight/control-plane.ts';
import type { Check } from '../../preflight/preflight.ts';
import { familyOf, isLoopback, sameAddress } from '../../support/address.ts';
import { NodebootError } from '../../support/errors.ts';
import { type Fact, STATED_DEFAULT, warn } from '../../support/findings.ts';
import type { Run } from '../run.ts';
import type { Present } from './present.ts';

export interface Placing {
  facts: Facts;
  given: { advertiseAddress?: string; bindPort?: number } | undefined;
  present: Present;
  /** Nothing will run, so a host without an address may have one from the ranges for documentation. */
  mayAssume: boolean;
  /** The address and port of a control plane that has run may change, as when its files are repaired one by one. */
  mayMove: boolean;
}

/** Decides the address and port of this node's API server. */
export async function placeNode(run: Run, cluster: Cluster, placing: Placing): Promise<ControlPlane> {
  const { facts, given, present } = placing;
  const flag = (name: string): string | undefined => flagOfPod(present.pods['kube-apiserver'], name);
  const fact = await chooseAddress(run, cluster, placing, flag('advertise-address'));
  run.result.facts = { ...run.result.facts, advertiseAddress: fact };
  const port = given?.bindPort || Number(flag('secure-port')) || DEFAULT_API_PORT;
  const node = { cluster, nodeName: facts.nodeName.value, address: fact.value, port };

  if (isLoopback(node.address)) {
    throw new NodebootError(
      'CONFIG_INVALID',
      `An API server cannot advertise the loopback address ${node.address}`,
      'Mend --apiserver-advertise-address.',
    );
  }
  const before = {
    ...node,
    address: flag('advertise-address') ?? node.address,
    port: Number(flag('secure-port') ?? port),
  };
  if (present.hasRun && !placing.mayMove && !(sameAddress(before.address, node.address) && before.port === port)) {
    throw new NodebootError(
      'CONFIG_INVALID',
      `This control plane serves at ${localServer(before)}, and cannot move to ${localServer(node)}`,
      "Leave the address and port out, or run 'nodeboot reset' and start again.",
    );
  }
  return node;
}

async function chooseAddress(
  run: Run,
  cluster: Cluster,
  { facts, given, mayAssume }: Placing,
  running?: string,
): Promise<Fact> {
  const isSpecific = (address: string): boolean => !['0.0.0.0', '::'].includes(address);
  const named = given?.advertiseAddress;
  if (named && isSpecific(named)) return { value: named, source: 'given' };
  if (running) return { value: running, source: "the API server's manifest" };

  const family = familyOf(subnetsOf(cluster.networking.serviceSubnet)[0] ?? '');
  const nodeIp = facts.nodeIp?.value.split(',').find((address) => familyOf(address) === family && isSpecific(address));
  const found = nodeIp ? { value: nodeIp, source: 'the node IP' } : await detectAdvertiseAddress(run.host, family);
  if (found) return found;
  const message = `This host has no IPv${family} address on a default route for the API server to advertise`;
  const hint = 'Name one with --apiserver-advertise-address; the first --service-cidr decides its family.';
  if (!mayAssume) throw new NodebootError('PREFLIGHT_FAILED', message, hint);
  const value = family === 4 ? '192.0.2.1' : '2001:db8::1';
  run.reporter.warn(`${message}; assuming ${value}. ${hint}`);
  return { value, source: STATED_DEFAULT };
}

/** The checks of a control plane's host, once it is placed. `filesComing` says that an external etcd's files will be downloaded. */
export function controlPlaneCheck(
  run: Run,
  placed: () => ControlPlane | undefined,
  present: Present,
  filesComing = false,
): Check {
  return async function checkControlPlane(subject) {
    const node = placed();
    if (!node) return [];
    const needs = needsOf(node, present);
    const findings = await checkControlPlaneHost(subject, filesComing ? { ...needs, etcdFiles: [] } : needs);
    const proxied = [localServer(node), localServer({ ...node, address: apiServiceAddress(node.cluster) })].filter(
      (server) => proxyFor(server, run.env),
    );
    const hint =
      "The control plane's pods inherit it. Add the nodes' addresses and the service and pod subnets to no_proxy.";
    return [
      ...findings,
      ...(proxied.length > 0 ? [warn('HTTPProxyCIDR', `https_proxy applies to ${proxied.join(' and ')}`, hint)] : []),
    ];
  };
}

function needsOf(node: ControlPlane, { pods, hasRun }: Present): ControlPlaneNeeds {
  const { local, external } = node.cluster.etcd;
  const components = (['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const).filter(
    (name) => !pods[name],
  );
  const ports = [...components.map((name) => healthOf(name, node).port), ...(local && !pods.etcd ? [2379, 2380] : [])];
  return {
    version: node.cluster.kubernetesVersion,
    address: local ? node.address : undefined,
    ports: hasRun ? [] : ports,
    newDataDir: pods.etcd || hasRun ? undefined : local?.dataDir,
    etcdFiles: [external?.caFile, external?.certFile, external?.keyFile].filter((path) => path !== undefined),
  };
}
