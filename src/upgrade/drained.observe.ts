import { minorOf } from '../kubelet/version.ts';
import { releaseOfLink } from '../install/store.ts';
import { readOwnLinks } from '../install/store.observe.ts';
import { askCluster } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { nodeClient } from '../state/identity.ts';
import { type Finding, fail, pass, unknown } from '../support/findings.ts';
import { someOf } from '../support/text.ts';
import { readLoad } from '../cluster/node-load.observe.ts';

const CHECK = 'NodeDrained';

/**
 * Whether a node may take the kubelet that these files link to. One of an older minor version may not understand what
 * the newer one has left of its pods.
 */
export async function checkDrainedFor(run: Run, nodeName: string, files: object[]): Promise<Finding[]> {
  const [present] = await readOwnLinks(run.host.target, 'kubelet');
  const next = files
    .map((file) => ('linkTo' in file ? releaseOfLink(String(file.linkTo)) : undefined))
    .find((release) => release?.name === 'kubelet');
  if (!present || !next || !nodeName || minorOf(next.version) >= minorOf(present.version)) return [];
  const asked = await askCluster(run, nodeClient(run), (api, signal) => readLoad(api, nodeName, signal));
  // A cluster that is down may be the reason to go back.
  if (!asked)
    return [unknown(CHECK, 'The API server does not answer, so it is not known whether this node is drained')];
  const pods = asked.answer.movable.map(({ namespace, name }) => `${namespace}/${name}`);
  if (pods.length === 0) return [pass(CHECK, 'No pod that a drain would evict runs here')];
  const message = `The kubelet would go down from ${present.version} to ${next.version} under these pods: ${someOf(pods)}`;
  const hint = `Run 'kubectl drain ${nodeName} --ignore-daemonsets' first. 'nodeboot rollout undo' drains each node itself.`;
  return [fail(CHECK, message, hint)];
}
