// What a power cut, a boot and a broken network do to a host.
import { lacksRequiredMount, mountAllBut } from './mounts.js';

export async function powerOff(host) {
  host.daemon.stop();
  await (await initSystemOf(host)).stop('kubelet');
  for (const { id } of await host.pods.cri.listSandboxes()) await host.pods.cri.removeSandbox(id);
  if (host.has('/run/nodeboot')) host.remove('/run/nodeboot');
}

/** `missingDisk` fails to mount. */
export async function boot(host, missingDisk) {
  if (host.isControlPlane) mountAllBut(host, missingDisk);
  if (host.kubelet.enabled && !lacksRequiredMount(host)) await (await initSystemOf(host)).restart('kubelet');
}

function initSystemOf(host) {
  const context = host.context();
  context.exit();
  return context.host.initSystem();
}

/** Cuts a host off from the others if the words say `cut-off`. Gives the function that ends that. */
export function cutOffIf(host, words) {
  const { outage } = host;
  if (words.includes('cut-off')) Object.assign(host, { isCutOff: true, outage: 'cut off' });
  return () => void Object.assign(host, { isCutOff: false, outage });
}
