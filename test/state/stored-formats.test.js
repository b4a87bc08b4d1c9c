// The fixtures are what released versions stored on hosts. Add one for a new version, and never change one.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import test from 'ava';
import { readBackup } from '../../src/backup/read.observe.ts';
import { configOfDocuments } from '../../src/config/config.ts';
import { readUnfinished } from '../../src/engine/journal.ts';
import { undo } from '../../src/engine/undo.ts';
import { createFiles } from '../../src/host/files.ts';
import { RESOURCE_KINDS } from '../../src/registry/kinds.ts';
import { readRecord } from '../../src/state/record.ts';
import { refuseIfRejected } from '../../src/state/rejection.apply.ts';
import { join } from '../../src/join/join.ts';
import { readState } from '../../src/state/state.ts';
import { fakeMachine, joinConfig } from '../helpers/fake-host.js';

const fixture = (name) => readFileSync(new URL(`../fixtures/${name}`, import.meta.url), 'utf8');

test.serial('state version 1 gives the node that it describes', async (t) => {
  const machine = await fakeMachine(t, { files: { '/var/lib/nodeboot/state.json': fixture('state-v1.json') } });
  const context = machine.context();
  const { command, inputs } = await readState(context.host.target);
  const { flags } = await join(configOfDocuments(command, inputs, 'state'), context, { configureOnly: true });
  t.like(flags, {
    'hostname-override': 'n1',
    'node-labels': 'pool=web',
    'register-with-taints': 'gpu=yes:NoSchedule',
    v: '2',
  });
  t.regex(machine.read('/var/lib/kubelet/config.yaml'), /^maxPods: 99\npodPidsLimit: 500$/m);
});

test.serial('backup version 1 is read', async (t) => {
  const path = fileURLToPath(new URL('../fixtures/backup-v1.tar', import.meta.url));
  const { files, ...backup } = await readBackup(createFiles().readStream(path), path);
  t.like(backup, { address: '10.0.0.11', state: { nodeName: 'cp1' }, members: [{ name: 'cp1' }] });
  t.like(
    files.find((file) => file.path.includes('encryption')),
    { content: 'key: first\n', goesWithData: true },
  );
});

test.serial('journal version 1 is undone', async (t) => {
  const files = { '/var/lib/nodeboot/journal.json': fixture('journal-v1.json'), '/etc/old': 'old', '/data/kept': '' };
  const machine = await fakeMachine(t, { files });
  const before = machine.snapshot();
  delete before.files['/var/lib/nodeboot/journal.json'];
  machine.write({
    '/etc/new/file': '',
    '/etc/old': 'new',
    '/etc/.old.nodeboot-0a1b2c3d': 'old',
    '/data/pods/file': '',
    '/proc/sys/net/ipv4/ip_forward': '1\n',
  });
  Object.assign(machine.kubelet, { active: true, enabled: true });
  const run = machine.context({ signal: new AbortController().signal });
  await undo(run, RESOURCE_KINDS, await readUnfinished(run.host.target, RESOURCE_KINDS));
  t.deepEqual(machine.snapshot(), before);
});

test.serial('control-plane record version 1 is read', async (t) => {
  const machine = await fakeMachine(t, {
    files: { '/var/lib/nodeboot/control-plane.json': fixture('control-plane-v1.json') },
  });
  t.like(await readRecord(machine.context().host.target), { cluster: { kubernetesVersion: 'v1.34.3' } });
});

test.serial('rejection version 1 still names its config, and no other', async (t) => {
  const machine = await fakeMachine(t, { files: { '/var/lib/nodeboot/rejected.json': fixture('rejected-v1.json') } });
  const { target } = machine.context().host;
  await t.throwsAsync(refuseIfRejected(target, joinConfig({ '--kubelet-arg': ['v=9'] })), {
    code: 'CONFIG_REJECTED',
    message: /too loud/,
  });
  await t.notThrowsAsync(refuseIfRejected(target, joinConfig({ '--kubelet-arg': ['v=2'] })));
});
