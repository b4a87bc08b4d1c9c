import type { Config } from '../config/config.ts';
import { startupSecondsOf } from '../config/run-spec.ts';
import type { Run } from '../engine/run.ts';
import type { Facts } from '../kubelet/facts.ts';
import {
  type Cluster,
  type ControlPlane,
  DEFAULT_API_PORT,
  localServer,
  minorOf,
  subnetsOf,
} from '../manifests/cluster.ts';
import { endpointOfPod } from '../manifests/read-pod.ts';
import { detectAdvertiseAddress } from '../node/detect/advertise-address.observe.ts';
import type { Pods } from '../state/pods.observe.ts';
import { familyOf, isUnspecified, sameAddress } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { type Fact, STATED_DEFAULT } from '../support/findings.ts';
import { endpointOf } from './manifests.render.ts';

export interface EndpointChoice {
  facts: Pick<Facts, 'nodeName' | 'nodeIp'>;
  /** The manifests that the host has. */
  pods: Pods;
  given?: { advertiseAddress?: string; bindPort?: number; startupSeconds?: number };
  /** Nothing will run, so a host without an address may have one from the ranges for documentation. */
  mayAssume?: boolean;
  /** Its address and port may change, as before it has run or when its files are repaired one by one. */
  mayMove?: boolean;
}

/** What an init's or a join's config says of this node's API server. */
export function endpointInConfig(config: Config): EndpointChoice['given'] {
  const { InitConfiguration: init, JoinConfiguration: join } = config.documents;
  return {
    ...(init?.localAPIEndpoint ?? join?.controlPlane?.localAPIEndpoint),
    startupSeconds: startupSecondsOf(config),
  };
}

/** Decides the address and port of this node's API server. */
export async function chooseEndpoint(run: Run, cluster: Cluster, choice: EndpointChoice): Promise<ControlPlane> {
  const { facts, given, pods } = choice;
  const fact = await chooseAddress(run, cluster, choice);
  run.result.facts = { ...run.result.facts, advertiseAddress: fact };
  const port = given?.bindPort || DEFAULT_API_PORT;
  const before = endpointOf(pods, { cluster, nodeName: facts.nodeName.value, address: fact.value, port });
  const node = {
    ...before,
    address: fact.value,
    port: given?.bindPort || before.port,
    startupSeconds: (minorOf(cluster) >= 34 && given?.startupSeconds) || before.startupSeconds,
  };
  if (choice.mayMove || (sameAddress(before.address, node.address) && before.port === node.port)) return node;
  const message = `This control plane serves at ${localServer(before)}, and cannot move to ${localServer(node)}`;
  const hint =
    'Leave the address and port out. The port cannot change. The address can once the host has lost the old one, in a whole init or join.';
  throw new NodebootError('CONFIG_INVALID', message, hint);
}

async function chooseAddress(run: Run, cluster: Cluster, choice: EndpointChoice): Promise<Fact> {
  const { facts, given, pods, mayAssume } = choice;
  const running = endpointOfPod(pods['kube-apiserver']).address;
  const named = given?.advertiseAddress;
  if (named && !isUnspecified(named)) return { value: named, source: 'given' };
  if (running) return { value: running, source: "the API server's manifest" };

  const family = familyOf(subnetsOf(cluster.networking.serviceSubnet)[0] ?? '');
  const nodeIp = facts.nodeIp?.value
    .split(',')
    .find((address) => familyOf(address) === family && !isUnspecified(address));
  const found = nodeIp ? { value: nodeIp, source: 'the node IP' } : await detectAdvertiseAddress(run.host, family);
  if (found) return found;
  const message = `This host has no IPv${family} address on a default route for the API server to advertise`;
  const hint = 'Name one with --apiserver-advertise-address; the first --service-cidr decides its family.';
  if (!mayAssume && run.host.target.root === '/') throw new NodebootError('PREFLIGHT_FAILED', message, hint);
  const value = family === 4 ? '192.0.2.1' : '2001:db8::1';
  run.reporter.warn(`${message}; assuming ${value}. ${hint}`, 'ASSUMED');
  return { value, source: STATED_DEFAULT };
}
