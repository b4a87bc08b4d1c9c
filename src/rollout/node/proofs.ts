import { HEARTBEAT } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import { type Node, isReady } from '../../kube/objects.ts';
import type { KubeletSettings } from '../../node/inputs.ts';
import { STABILITY_WAIT_MS } from '../../node/kubelet-process.observe.ts';
import { kubeletHealth } from '../../node/node.render.ts';
import { resource } from '../../registry/kinds.ts';

/** Nobody is watching, and more nodes follow. So the kubelet must outlive its start-up, and leave a Ready node Ready. */
export function kubeletProofs(
  kubelet: Pick<KubeletSettings, 'flags' | 'config'>,
  name: string,
  before: Node | undefined,
): Resource[] {
  const stabilityWait = { ...kubeletHealth(kubelet, STABILITY_WAIT_MS), port: 0 };
  const fields = { name, asNode: { seen: undefined }, wasReady: true, needs: [stabilityWait.id, HEARTBEAT] };
  return isReady(before) ? [stabilityWait, resource('node-ready', 'node/ready', fields)] : [stabilityWait];
}
