import test from 'ava';
import { detectRunningRuntime } from '../../src/runtime/runtime.observe.ts';
import { runtimeReplies } from '../helpers/fake-cri.js';
import { fakeMachine } from '../helpers/fake-host.js';

const CRIO_SOCKET = '/run/crio/crio.sock';
const given = (value) => ({ value, source: 'a flag' });

async function detect(machine, facts = {}, kubeletVersion = undefined) {
  const detected = await detectRunningRuntime(machine.context().host, facts, kubeletVersion);
  return { ...detected.facts, problem: detected.findings.find(({ outcome }) => outcome !== 'pass') };
}

for (const [socket, hint] of [
  ['/run/containerd/containerd.sock', "Start containerd, and look at its log with 'journalctl -u containerd'."],
  [CRIO_SOCKET, "Start CRI-O, and look at its log with 'journalctl -u crio'."],
  ['/run/cri-dockerd.sock', "Start cri-dockerd, and look at its log with 'journalctl -u cri-docker'."],
  ['/run/other.sock', 'Start the runtime, and look at its log.'],
]) {
  test(`${socket}, dead or absent, gets a hint about its own runtime`, async (t) => {
    for (const files of [{ [socket]: '' }, {}]) {
      const machine = await fakeMachine(t, { runtime: false, files });
      t.is((await detect(machine, { criSocket: given(`unix://${socket}`) })).problem.hint, hint);
    }
  });
}

test('with no socket at all, the hint is about the runtime that is installed', async (t) => {
  const machine = await fakeMachine(t, { runtime: false, programs: ['crio'], initSystem: 'openrc' });
  t.is((await detect(machine)).problem.hint, 'Start CRI-O, and look at its log in /var/log.');
});

for (const [title, initSystem, replies, outcome, hint] of [
  ['is not ready', 'systemd', { ready: false, reports: 'systemd' }, 'fail', /journalctl -u crio/],
  ['uses cgroupfs under systemd', 'systemd', { reports: 'cgroupfs' }, 'warn', /cgroup_manager = "systemd"/],
  ['uses the systemd driver under OpenRC', 'openrc', { reports: 'systemd' }, 'fail', /cgroup_manager = "cgroupfs"/],
]) {
  test(`a CRI-O that ${title}`, async (t) => {
    const machine = await fakeMachine(t, { runtime: false, initSystem });
    await machine.serveCri(CRIO_SOCKET, runtimeReplies({ name: 'cri-o', ...replies }));
    const { problem } = await detect(machine);
    t.is(problem.outcome, outcome);
    t.regex(problem.hint, hint);
  });
}

test("CRI-O's drop-ins are read from the folders below too, and the last one wins", async (t) => {
  const manager = (driver) => `[crio.runtime]\ncgroup_manager = "${driver}"\n`;
  const files = {
    '/etc/crio/crio.conf': manager('systemd'),
    '/etc/crio/crio.conf.d/10-site/driver': manager('cgroupfs'),
    '/etc/crio/crio.conf.d/20.conf': '[crio.image]\n',
  };
  const machine = await fakeMachine(t, { runtime: { name: 'cri-o' }, files });
  t.is((await detect(machine)).cgroupDriver.value, 'cgroupfs');
});

for (const [title, setup, kubeletVersion] of [
  ['is down', { runtime: false }],
  ['does not say', { runtime: {} }],
  ['is a Docker that is down', { runtime: false, files: { '/run/docker.sock': '' } }, '1.23.6'],
]) {
  test(`under OpenRC, cgroupfs stands in for the driver of a runtime that ${title}`, async (t) => {
    const machine = await fakeMachine(t, { ...setup, initSystem: 'openrc' });
    t.deepEqual((await detect(machine, {}, kubeletVersion)).cgroupDriver, { value: 'cgroupfs', source: 'default' });
  });
}

test('under OpenRC, cgroupfs passes, and a systemd driver that is given fails', async (t) => {
  const machine = await fakeMachine(t, { runtime: { reports: 'cgroupfs' }, initSystem: 'openrc' });
  t.is((await detect(machine)).problem, undefined);
  t.like((await detect(machine, { cgroupDriver: given('systemd') })).problem, {
    outcome: 'fail',
    message: 'The cgroup driver is systemd (a flag), but this host runs OpenRC',
  });
});
