// Real kubelets on either side of the kops profile's version boundaries. In-tree providers would call on a cloud.
import { copyFile } from 'node:fs/promises';
import test from 'ava';
import { kubeletArgs } from '../helpers/image.js';
import { eventually, lab, removeHosts, startHost } from '../helpers/lab.js';

let host;
test.before(async () => void (host = await startHost('w1', 11, { images: 'pause' })));
test.after.always(removeHosts);

const AWS = { cloudProvider: 'aws', kops: { externalCloudControllerManager: true } };
const VPC = { cloudProvider: 'aws', kops: { amazonVPC: true, nodeLocalDNS: { enabled: true } }, reserve: 'eks' };
const GCE = { cloudProvider: 'gce', reserve: 'gke' };

for (const [version, settings] of [
  ['1.23.6', AWS],
  ['1.30.3', VPC],
  ['1.31.4', VPC],
  ['1.34.3', GCE],
]) {
  test(`kubelet ${version} runs with the kops profile for ${settings.cloudProvider}`, async (t) => {
    t.teardown(() => host.sh('nodeboot reset --force'));
    await copyFile((await lab(['kubelet', version])).stdout, await host.path('/usr/local/bin/kubelet'));
    const input = JSON.stringify({
      apiVersion: 'nodeboot/v1',
      kind: 'NodebootConfiguration',
      profile: 'kops',
      ...settings,
    });
    t.like((await host.nodeboot('init --standalone --config -', { input })).json, { ok: true, error: undefined });
    t.true((await kubeletArgs(host)).includes('--cloud-provider=external'));
    // This comes after the cgroups and the kernel's settings have been checked.
    const log = () => host.sh('journalctl -o cat _PID=$(systemctl show -P MainPID kubelet)');
    await eventually('the sync loop', async () =>
      /SyncLoop ?\(?ADD|SyncLoop ADD|Starting Kubelet Plugin Manager/.test(await log()),
    );
    t.notRegex(await log(), /unknown field|lenient decoding/);
    t.is(await host.sh('systemctl show -P NRestarts kubelet'), '0');
  });
}
