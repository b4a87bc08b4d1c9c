// What the lab tests of the ways to join share.
import { JOIN_YAML, KUBELET_YAML } from './fake-host.js';
import { freshWorker, hostState, kubeletPid } from './lab-worker.js';
import { runPod, untilReady } from './lab.js';

export const MARKS = '--node-label pool=a --taint gpu=yes:NoSchedule';

/** A config with the same label and taint as `MARKS`. */
export function joinFile(cp) {
  const [endpoint, , token, , pin] = cp.joinArgs.split(/\s+/);
  return `${JOIN_YAML}discovery:
  bootstrapToken: { apiServerEndpoint: "${endpoint}", token: ${token}, caCertHashes: ["${pin}"] }
nodeRegistration:
  taints: [{ key: gpu, value: "yes", effect: NoSchedule }]
  kubeletExtraArgs: [{ name: node-labels, value: pool=a }]
---
${KUBELET_YAML}maxPods: 42
`;
}

/** Joins a fresh host, which must run a pod before and after a reboot, and be left alone by a second run. */
export async function assertJoins(t, cp, args, { units }) {
  const host = await freshWorker(cp, { units });
  await host.write('/root/join.yaml', joinFile(cp));
  await host.sh(`nodeboot join ${args}`);
  const node = await untilReady(cp, host);
  t.is(node.metadata.labels.pool, 'a');
  t.deepEqual(
    node.spec.taints.find(({ key }) => key === 'gpu'),
    { key: 'gpu', value: 'yes', effect: 'NoSchedule' },
  );
  t.is(node.status.capacity.pods, args.includes('--config') ? '42' : '110');
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');

  await host.reboot();
  await untilReady(cp, host);
  t.is(await host.sh('systemctl show -P NRestarts kubelet'), '0');
  t.is(await runPod(cp, 'w1', 'echo again'), 'again');

  // The lab masks systemd-sysctl, which would do this at boot.
  await host.sh('sysctl -qp /etc/sysctl.d/90-nodeboot.conf');
  const before = [await hostState(host), await kubeletPid(host)];
  t.like((await host.nodeboot(`join ${args}`)).json, { ok: true, changed: false });
  t.deepEqual([await hostState(host), await kubeletPid(host)], before);
  t.like((await host.nodeboot('status')).json, { ok: true, node: { ready: true } });
}
