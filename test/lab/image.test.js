// A machine image: baked by Packer from a stock one, booted with user-data, and then left to the daemon.
import { writeFile } from 'node:fs/promises';
import test from 'ava';
import { execa } from 'execa';
import {
  bootWith,
  inScratch,
  kubeletArgs,
  projectPath,
  reload,
  runPacker,
  startBareHost,
  untilHealth,
  userData,
} from '../helpers/image.js';
import { eventually, removeHosts, startMirror, startRegistry, untilReady } from '../helpers/lab.js';
import { manifestOf, readOn, webObjects, withoutNetwork } from '../helpers/network-lab.js';

const TOKEN = 'abcdef.0123456789abcdef';
const ENV_FILE = '/var/lib/kubelet/kubeadm-flags.env';
const GROUPS = `apiVersion: nodeboot/v1
kind: NodebootConfiguration
daemon: {approveJoins: {namePattern: w1}, nodeRoles: [worker]}
`;
let cp, w1, mirror;

test.before(async () => {
  await execa(process.execPath, [projectPath('scripts/package.js')]);
  cp = await startBareHost('cp', 10, { stock: true });
  w1 = await startBareHost('w1', 11, { stock: true, far: true });
  mirror = await startMirror('1.33.4', '1.34.3');
  await startRegistry(cp, w1);
});

test.afterEach.always(async (t) => {
  if (t.passed) return;
  for (const host of [cp, w1]) t.log((await host?.attempt('journalctl -u nodeboot -n 40 -o cat'))?.stdout);
});

test.after.always(removeHosts);

test('Packer bakes both roles with the example template, and systemd accepts the units', async (t) => {
  t.regex(
    await runPacker(w1, { mirror, kubernetes_version: '1.33.4' }),
    /The runtime has \S+kube-proxy:v1\.33\.4, \S+pause:[^]*The image is ready/,
  );
  t.regex(
    await runPacker(cp, { mirror, kubernetes_version: '1.34.3', role: 'control-plane' }),
    /kube-apiserver:v1\.34\.3[^]*The image is ready/,
  );
  const verified = await w1.attempt('systemd-analyze verify nodeboot.service kubelet.service');
  t.like(verified, { exitCode: 0, stdout: '', stderr: '' });
  t.like((await w1.nodeboot('bake')).json, { ok: true, changed: false });
  t.is((await w1.attempt('command -v node')).stdout, '');
});

test('from user-data alone, a pod on the worker reads from an add-on in another subnet', async (t) => {
  const [init, join] = await inScratch(async (folder) => {
    const { stdout: pin } = await execa(projectPath('release/nodeboot'), ['certs', 'ca', '--out', folder]);
    await writeFile(`${folder}/web.json`, manifestOf(...webObjects('cp')));
    await writeFile(`${folder}/groups.yaml`, GROUPS);
    const joining = `${cp.address}:6443 --discovery-token-ca-cert-hash ${pin} --node-label pool=web --node-role worker`;
    const founding = `--ca ${folder} --config ${folder}/groups.yaml --pod-network builtin --addon ${folder}/web.json`;
    return Promise.all([`init ${founding}`, `join ${joining}`].map((args) => userData(`${args} --token ${TOKEN}`)));
  });
  await bootWith(await withoutNetwork(w1), join);
  await bootWith(await withoutNetwork(cp), init);

  await untilReady(cp, cp);
  t.is((await untilReady(cp, w1)).metadata.labels.pool, 'web');
  t.is(await readOn(cp, 'w1'), 'hello');
  t.is(await cp.kubectl('get nodes -l node-role.kubernetes.io/worker -o name'), 'node/w1');
  for (const host of [cp, w1]) {
    await untilHealth(host, /^ok/);
    t.is((await host.attempt(`grep -rl ${TOKEN} /etc /var/lib/nodeboot /run/nodeboot /var/log`)).stdout, '');
  }
});

test('the daemon writes a deleted env file again', async (t) => {
  const before = await w1.read(ENV_FILE);
  await w1.sh(`rm ${ENV_FILE} && systemctl restart kubelet`);
  await eventually('the flags', async () => (await kubeletArgs(w1)).includes('--v=2'));
  t.is(await w1.read(ENV_FILE), before);
  await reload(w1);
  await untilHealth(w1, /^ok/);
  await untilReady(cp, w1);
});
