import test from 'ava';
import { createSystemd } from '../../src/host/systemd.ts';

const UNITS = {
  'kubelet.service': 'MainPID=7\nLoadState=loaded\nActiveState=active',
  'absent.service': 'MainPID=0\nLoadState=not-found\nActiveState=inactive',
};

function pretendSystemd() {
  const calls = [];
  const run = async (_, args) => {
    const units = args.filter((word) => word in UNITS);
    calls.push(units);
    return { exitCode: 0, stdout: units.map((unit) => UNITS[unit]).join('\n\n'), stderr: '' };
  };
  return { calls, systemd: createSystemd({ run }) };
}

test('units that are asked about together share one systemctl, and each gets its own answer', async (t) => {
  const { calls, systemd } = pretendSystemd();
  const [absent, kubelet] = await Promise.all([systemd.status('absent'), systemd.status('kubelet')]);
  t.like(absent, { exists: false, active: false, pid: undefined });
  t.like(kubelet, { exists: true, active: true, pid: 7 });
  t.deepEqual(calls, [['absent.service', 'kubelet.service']]);
});

test('a later question is asked afresh', async (t) => {
  const { calls, systemd } = pretendSystemd();
  await systemd.status('kubelet');
  await systemd.status('kubelet');
  t.deepEqual(calls, [['kubelet.service'], ['kubelet.service']]);
});

const STOP = [
  'Stopping kubelet.service - kubelet: The Kubernetes Node Agent...',
  'panic: close of closed channel',
  'kubelet.service: Deactivated successfully.',
  'Stopped kubelet.service - kubelet: The Kubernetes Node Agent.',
];
const RUN = ['Started kubelet.service - kubelet: The Kubernetes Node Agent.', 'Error: unknown flag: --new'];

for (const [title, journal, lines] of [
  ['leaves out the process that a restart ended', ['E0101 10:00:00.000000 7 pod.go:1] old', ...STOP, ...RUN], RUN],
  ['keeps a process that was stopped later', [...RUN, ...STOP], [...RUN, ...STOP]],
]) {
  test(`the log ${title}`, async (t) => {
    const run = async () => ({ exitCode: 0, stdout: journal.join('\n') });
    t.deepEqual(await createSystemd({ run }).log('kubelet', 0), lines);
  });
}
