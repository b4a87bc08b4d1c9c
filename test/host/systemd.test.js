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
