import { type Observation, type Probing, failing, healthy, unclear, warning } from '../health/probe.ts';
import { list } from '../kube/api.ts';
import type { Metadata } from '../kube/objects.ts';
import { askAsNode } from '../node/probes/own-pods.observe.ts';
import { parseJson } from '../support/data.ts';
import { NETWORK_FILE } from '../support/paths.ts';
import { someOf } from '../support/text.ts';
import { type NetworkReport, REPORT_FILE, cniConfigPath, readNetworkRecord } from './record.ts';

/** What the daemon says of the built-in network. Nothing on a node that has another. */
export async function probeRoutes({ host: { target } }: Probing): Promise<Observation[]> {
  const record = await readNetworkRecord(target);
  if (!record) return [];
  const watch = [NETWORK_FILE, REPORT_FILE];
  const report = parseJson((await target.read(REPORT_FILE)) ?? '') as NetworkReport | undefined;
  const breaks = (await target.stat(cniConfigPath(record))) ? [] : undefined;
  if (!report) return [unclear('The daemon has yet to set the pod network up', undefined, { watch })];
  const { fault, skipped } = report;
  if (fault) return [failing(`The pod network is not kept up: ${fault.message}`, fault.hint, { watch, breaks })];
  const hint = 'Correct or delete that Node.';
  if (skipped.length > 0) return [warning(`No route to ${someOf(skipped, 3)}`, hint, { watch })];
  return [healthy(`${record.podNetwork}, in ${record.subnets.join(' and ')}`, undefined, { watch })];
}

const POLICIES = '/apis/networking.k8s.io/v1/networkpolicies?limit=4';

/** The cluster accepts a NetworkPolicy whether or not anything enforces it. */
export async function probePolicies(probing: Probing): Promise<Observation[]> {
  if (!(await readNetworkRecord(probing.host.target))) return [];
  const policies = await askAsNode(probing, (api, signal) => list<{ metadata: Metadata }>(api, POLICIES, signal));
  if (!policies) return [unclear('The cluster does not say whether it has a NetworkPolicy')];
  const names = policies.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  if (names.length === 0) return [healthy('None, which the built-in network could not enforce')];
  const shown = `${names.slice(0, 3).join(', ')}${names.length > 3 ? ' and others' : ''}`;
  const hint = 'Delete it if no pod needs to be kept apart. Otherwise move to a network such as Calico or Cilium.';
  return [failing(`The built-in network does not enforce the NetworkPolicy ${shown}`, hint)];
}
