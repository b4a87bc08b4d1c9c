// examples/terraform: a whole cluster from user-data that was written before any host existed.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { execa } from 'execa';
import { BALANCER, startBalancer } from '../helpers/control-plane-lab.js';
import { projectPath } from '../helpers/image.js';
import { LAB_NAME, labHost, removeHosts, untilReady } from '../helpers/lab.js';
import { readOn, serveOn } from '../helpers/network-lab.js';
import { untilHealthy, withKubectl, writeUserData } from '../helpers/user-data-lab.js';

const [cp1, cp2, cp3, w1, w2] = Object.entries({ cp1: 11, cp2: 12, cp3: 13, w1: 21, w2: 22 }).map(([name, octet]) =>
  labHost(name, octet),
);
const HOSTS = [cp1, cp2, cp3, w1, w2];
const MINUTES = 60_000;
let folder, terraform;

async function installTerraform() {
  const prefix = `${process.env.LAB_DIR ?? '/var/tmp/nodeboot-lab'}/opentofu`;
  if (!existsSync(`${prefix}/bin/tofu`))
    await execa('micromamba', ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', 'opentofu']);
  return `${prefix}/bin/tofu`;
}

const machine = ({ name }) => `terraform_data.machine["${name}"]`;
const apply = (...args) =>
  execa(terraform, ['apply', '-auto-approve', `-var=machine_command=${projectPath('scripts/lab/machine')}`, ...args], {
    cwd: folder,
    env: { LAB_NAME, CHECKPOINT_DISABLE: '1' },
  });

test.before(async () => {
  await removeHosts();
  terraform = process.env.TERRAFORM ?? (await installTerraform());
  await startBalancer(cp1, cp2, cp3);
  folder = await writeUserData(BALANCER, '1.34.3');
  await execa(terraform, ['init'], { cwd: folder, env: { CHECKPOINT_DISABLE: '1' } });
});

test.afterEach.always(async (t) => {
  if (t.passed) return;
  const logs =
    'grep -B 15 ^Cloud-init /var/log/cloud-init-output.log | tail -n 16; journalctl -u nodeboot -n 25 -o cat';
  for (const host of HOSTS) t.log(host.name, (await host.attempt(logs)).stdout);
});

test.after.always(async () => {
  if (process.env.LAB_KEEP) return;
  await removeHosts();
  if (folder) await rm(folder, { recursive: true });
});

test('with the first control plane booting last, a pod reaches a Service by name in another subnet', async (t) => {
  t.timeout(30 * MINUTES);
  await apply(...[w2, cp3, w1, cp2].map((host) => `-target=${machine(host)}`));
  await apply();
  await withKubectl(cp1);
  for (const host of HOSTS) await untilHealthy(host);
  t.is(await cp1.kubectl('get nodes -l node-role.kubernetes.io/worker -o name'), 'node/w1\nnode/w2');
  await serveOn(cp1, 'w1');
  t.is(await readOn(cp1, 'w2'), 'hello');
  t.regex(await w2.sh('ip route show proto 210'), /dev nodeboot\.1 onlink/);
  for (const host of HOSTS) {
    await host.attempt('cloud-init status --wait');
    const places = await Promise.all(['/etc', '/var/lib/nodeboot', '/run/nodeboot'].map(host.path));
    const logs = await host.path('/var/log/cloud-init-output.log');
    t.is((await execa('grep', ['-rlFf', join(folder, 'out/token'), ...places, logs], { reject: false })).stdout, '');
  }
});

test('a worker and the first control plane are destroyed, and replaced from the same user-data', async (t) => {
  t.timeout(30 * MINUTES);
  const uid = await cp2.kubectl('get namespace kube-system -o jsonpath={.metadata.uid}');
  await apply(...[w2, cp1].map((host) => `-replace=${machine(host)}`));
  for (const host of [cp1, w2]) await untilHealthy(host);
  for (const host of [cp1, w2]) await untilReady(cp2, host);
  t.is(
    await cp1.kubectl('--server https://10.77.0.11:6443 get namespace kube-system -o jsonpath={.metadata.uid}'),
    uid,
  );
  t.regex(await cp1.sh('nodeboot status'), /pass +etcd .*\b3\b/);
  t.is(await readOn(cp1, 'w2'), 'hello');
});
