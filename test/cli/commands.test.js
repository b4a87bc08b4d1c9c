import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import test from 'ava';
import { nodeboot, nodebootJson } from '../helpers/cli.js';
import { runtimeReplies, serveCri } from '../helpers/fake-cri.js';
import { JOIN_YAML } from '../helpers/fake-host.js';
import { makeTree, readTree } from '../helpers/tree.js';

const GIVEN = [
  '--kubelet-version',
  '1.34.3',
  '--cri-socket',
  '/run/x.sock',
  '--cgroup-driver',
  'systemd',
  '--node-name',
  'w1',
];
const TOKEN = 'abcdef.0123456789abcdef';

test.serial('--root writes below the folder, names it in no file, and has nothing to do the second time', async (t) => {
  const root = makeTree(t, {
    '/etc/nodeboot/config.d/10.yaml': `${JOIN_YAML}nodeRegistration: { kubeletExtraArgs: { v: 3 } }`,
  });
  const { json } = await nodebootJson(['join', '--root', root, ...GIVEN]);
  t.like(json, {
    schemaVersion: 1,
    ok: true,
    changed: true,
    nodeName: 'w1',
    flags: { v: '3', 'container-runtime-endpoint': 'unix:///run/x.sock' },
  });
  t.deepEqual(JSON.parse(readFileSync(`${root}/run/nodeboot/result.json`)), json);
  const before = readTree(root, { stamps: true });
  t.false(JSON.stringify(before).includes(root));
  t.false((await nodebootJson(['join', '--root', root, ...GIVEN])).json.changed);
  t.deepEqual(readTree(root, { stamps: true }), before);
  t.is((await nodeboot(['status', '--root', root])).exitCode, 0);
});

test.serial('facts come from a real socket and the kubelet on the PATH', async (t) => {
  const tools = makeTree(t, { '/kubelet': '#!/bin/sh\necho Kubernetes v1.26.5-eks-1\n' });
  await serveCri(t, `${tools}/cri.sock`, runtimeReplies({ reports: 'cgroupfs' }));
  const { json } = await nodebootJson(
    ['join', '--root', makeTree(t), '--node-name=w1', '--cri-socket', `${tools}/cri.sock`],
    { env: { PATH: tools } },
  );
  t.like(json.facts, { cgroupDriver: { value: 'cgroupfs', source: 'containerd (CRI RuntimeConfig)' } });
  // A kubelet unit on the machine that runs this test names its own binary.
  if (json.facts.kubeletPath.source === 'PATH') t.is(json.flags['container-runtime'], 'remote');
});

test.serial('an absolute link in the folder does not lead out of it', async (t) => {
  const [root, outside] = [makeTree(t, { '/var/': '' }), makeTree(t)];
  symlinkSync(outside, `${root}/var/lib`);
  t.is((await nodeboot(['join', '--root', root, ...GIVEN])).exitCode, 0);
  t.deepEqual(readTree(outside), {});
  t.true(existsSync(`${root}${outside}/kubelet/config.yaml`));
});

test.serial('a dry run prints facts and a diff, and creates nothing', async (t) => {
  const root = `${makeTree(t)}/new`;
  const { stdout } = await nodeboot(['join', '--root', root, '--dry-run=true', '-v=5', '--config', '-', ...GIVEN], {
    input: JOIN_YAML,
  });
  t.regex(stdout, /kubeletVersion +1\.34\.3 +\(--kubelet-version\)/);
  t.regex(stdout, /^\+\+\+ \/var\/lib\/kubelet\/kubeadm-flags\.env\n@@ .* @@\n\+KUBELET_KUBEADM_ARGS=/m);
  t.false(existsSync(root));
});

for (const [args, pattern] of [
  [['--node-name', 'db_node_1'], /db-node-1/],
  [['--node-label', 'node-role.kubernetes.io/worker='], /kubectl label node/],
  [['--kubelet-arg', 'node-labels=k8s.io/a=b'], /kubectl label node/],
  [['--taint', 'a=b'], /no effect/],
  [['--cri-socket', 'unix://run/x.sock'], /unix:\/\/\/run\/x\.sock/],
  [['--kubelet-arg', 'container-runtime=remote'], /--container-runtime \(from --kubelet-arg\).*removed in 1\.27/],
  [['--kubelet-arg', 'a=b\nc'], /newline/],
  [['--kubelet-arg', 'a'], /NAME=VALUE/],
  [['--kubelet-version', '1.16'], /from 1\.17/],
  [['--node-ip', '10.0.0.1,10.0.0.2'], /each IP family/],
  [['--timeout', '30'], /with its unit/],
  [['--config', '/no/such.yaml'], /no such file/],
  [['--config', '/dev/zero'], /1 MiB/],
  [['--token', TOKEN.toUpperCase()], /expected a token/],
  [[`--tokn=${TOKEN}`], /unknown option '--tokn'/],
  [[TOKEN, '--verbose', 'extra'], /too many arguments/],
  [[TOKEN], /found a token/],
  [['--root='], /--root is empty/],
]) {
  test.serial(`exit 2: ${JSON.stringify(args)}`, async (t) => {
    const root = makeTree(t);
    const { exitCode, json, stdout, stderr } = await nodebootJson([
      'join',
      '--dry-run',
      '--root',
      root,
      ...GIVEN,
      ...args,
    ]);
    t.is(exitCode, 2);
    t.like(json, { schemaVersion: 1, ok: false, changed: false });
    t.regex(`${json.error.message} ${json.error.hint}`, pattern);
    t.notRegex(stdout + stderr, /0123456789abcdef|^\s+at /im);
  });
}

test.serial('a folder that cannot be written is exit 3', async (t) => {
  const root = makeTree(t, { '/etc/sysctl.d': 'a file' });
  const { exitCode, json } = await nodebootJson(['join', '--root', root, ...GIVEN]);
  t.deepEqual([exitCode, json.error.code, Object.keys(readTree(root))], [3, 'FILE_ERROR', ['/etc/sysctl.d']]);
});

test.serial("a newer release's state is not touched", async (t) => {
  const root = makeTree(t, { '/var/lib/nodeboot/state.json': '{"version":2}' });
  t.like((await nodebootJson(['join', '--root', root, ...GIVEN])).json.error, { code: 'STATE_UNREADABLE' });
});

test.serial("reset asks first, and then leaves only what is not nodeboot's", async (t) => {
  const theirs = {
    '/etc/default/kubelet': 'A=1',
    '/var/lib/kubelet/.kubelet-keep': '',
    '/etc/systemd/system/kubelet.service': '[Unit]',
  };
  const root = makeTree(t, theirs);
  await nodeboot(['join', '--root', root, ...GIVEN]);
  const joined = readTree(root);
  t.is((await nodeboot(['reset', '--root', root], { input: '' })).exitCode, 2);
  t.regex((await nodeboot(['reset', '--root', root, '--dry-run'])).stdout, /remove +\/var\/lib\/kubelet\/config\.yaml/);
  t.deepEqual(readTree(root), joined);
  t.regex((await nodeboot(['reset', '--root', root], { input: 'y\n' })).stdout, /Left as it is/);
  t.deepEqual(readTree(root), theirs);
});

test.serial('reset will not empty a folder of the system', async (t) => {
  const root = makeTree(t, { '/etc/passwd': 'root' });
  t.is((await nodeboot(['reset', '--root', root, '--force', '--cert-dir', '/etc/'])).exitCode, 2);
  t.deepEqual(readTree(root), { '/etc/passwd': 'root' });
});

test.serial('config print masks the token, and its output and the defaults validate', async (t) => {
  const printed = await nodeboot(['config', 'print', '--config', '-', 'cp:6443', '--token', TOKEN], {
    input: JOIN_YAML,
  });
  t.regex(printed.stdout, /token: <redacted>/);
  const defaults = await Promise.all(
    ['join', 'init', 'reset'].map((command) => nodeboot(['config', 'print', `${command}-defaults`])),
  );
  for (const input of [printed.stdout.replaceAll('<redacted>', TOKEN), ...defaults.map(({ stdout }) => stdout)]) {
    t.regex((await nodeboot(['config', 'validate', '--config', '-'], { input })).stdout, /^Valid: \w+Configuration/);
  }
});
