import test from 'ava';
import { buildKubeletConfig } from '../../src/kubelet/configuration.render.ts';
import { toFlagMap } from '../../src/kubelet/flag.ts';
import { buildKubeletFlags } from '../../src/kubelet/flags.render.ts';
import { validateFlags } from '../../src/kubelet/validate.ts';
import { findErrorLine } from '../../src/kubelet/log.ts';

const flags = (...texts) =>
  texts.map((text) => ({ name: text.split('=')[0], value: text.replace(/^.*?=/, ''), origin: 'here' }));
const host = { hostname: 'w1', nodeName: 'w1', criSocket: 'unix:///run/c.sock', cgroupDriver: 'systemd' };
const build = (kubeletVersion, more) => toFlagMap(buildKubeletFlags({ ...host, kubeletVersion, ...more }));

test('no version gets a flag that the table says it lacks', (t) => {
  for (let minor = 17; minor <= 37; minor++) {
    const kubeletVersion = `1.${minor}.0`;
    const inherited = flags('register-schedulable=true', 'feature-gates=CSIMigration=true');
    const built = buildKubeletFlags({
      ...host,
      kubeletVersion,
      inherited,
      clusterFeatureGates: { IPv6DualStack: true },
    });
    t.deepEqual(validateFlags(built, kubeletVersion), []);
    t.is('container-runtime' in toFlagMap(built), minor < 27);
    t.is('pod-infra-container-image' in toFlagMap(built), minor >= 21 && minor < 35);
  }
});

test('extra args replace defaults and stay repeated, and gates merge key by key', (t) => {
  const extraArgs = flags(
    'cgroup-driver=cgroupfs',
    'x=2',
    'x=1',
    'feature-gates=A=true,B=true',
    'feature-gates=B=false',
  );
  t.like(build('1.20.0', { extraArgs, clusterFeatureGates: { IPv6DualStack: true } }), {
    'cgroup-driver': 'cgroupfs',
    x: ['2', '1'],
    'feature-gates': 'IPv6DualStack=true,A=true,B=false',
  });
});

for (const [flag, last, first] of [
  ['container-runtime=remote', '1.26.9', '1.27.0'],
  ['pod-infra-container-image=x', '1.34.3', '1.35.0'],
  ['network-plugin=cni', '1.23.6', '1.24.0'],
  ['containerd=/x', '1.36.0', '1.37.0'],
  ['feature-gates=IPv6DualStack=true', '1.24.3', '1.25.0'],
  ['cloud-provider=aws', '1.26.0', '1.27.0'],
  ['cloud-provider=gce', '1.28.0', '1.29.0'],
]) {
  test(`--${flag} is refused from ${first}`, (t) => {
    t.deepEqual(validateFlags(flags(flag), last), []);
    t.regex(validateFlags(flags(flag), first)[0], new RegExp(`\\(from here\\).* ${first.slice(0, 4)}`));
  });
}

const config = (more) => buildKubeletConfig({ kubeletVersion: '1.34.3', inherited: [], own: {}, flags: [], ...more });

test('the config never contradicts a flag', (t) => {
  const cluster = {
    cgroupDriver: 'cgroupfs',
    maxPods: 110,
    featureGates: { A: true, B: true },
    logging: { verbosity: 0 },
  };
  const built = config({
    inherited: [cluster],
    flags: flags('cgroup-driver=systemd', 'max-pods=5', 'feature-gates=A=false', 'v=2'),
  });
  t.is(built.cgroupDriver, 'systemd');
  t.false('maxPods' in built);
  t.deepEqual([built.featureGates, built.logging], [{ B: true }, {}]);
});

test("the cluster's config loses another host's facts, and what this version lacks", (t) => {
  const cluster = {
    resolvConf: '/run/systemd/resolve/resolv.conf',
    crashLoopBackOff: {},
    featureGates: { IPv6DualStack: true },
  };
  const built = config({ kubeletVersion: '1.31.0', inherited: [cluster] });
  t.deepEqual([built.resolvConf, built.crashLoopBackOff, built.featureGates], [undefined, undefined, {}]);
});

test('one eviction threshold keeps the others', (t) => {
  const { evictionHard } = config({ own: { evictionHard: { 'memory.available': '5%' } } });
  t.like(evictionHard, { 'memory.available': '5%', 'nodefs.available': '10%', 'imagefs.available': '15%' });
  t.deepEqual(config({ own: { evictionHard: {} } }).evictionHard, {});
});

test('the error line is the fatal one, not the noise around it', (t) => {
  const lines = [
    'E1225 06:00:00.000001     12 reflector.go:205] "Failed to watch" err="refused"',
    'E1225 06:00:00.000002     12 kubelet.go:1703] "Failed to start ContainerManager" err="invalid kernel flag"',
    'E1225 06:00:00.000003     12 eviction.go:297] "Eviction manager: no stats"',
    'kubelet.service: Main process exited, code=exited, status=1/FAILURE',
  ];
  t.is(findErrorLine(lines), '"Failed to start ContainerManager" err="invalid kernel flag"');
  t.is(findErrorLine(['Started kubelet.service.', 'no space for a log', lines[3]]), 'no space for a log');
});
