import type { Host } from '../host/host.ts';
import { type Fact, type Finding, STATED_DEFAULT, fail, pass, warn } from '../support/findings.ts';
import { isDockershim } from '../kubelet/flags.ts';
import { minorOf } from '../kubelet/version.ts';
import { detectDockerDriver, driverFromFiles } from './cgroup-driver.ts';
import type { Detected, GivenFacts } from './facts.ts';
import { type RuntimeInfo, type Probe, SEE_RUNTIME_LOG, probeRuntime } from './runtime-probe.ts';

const CONTAINERD = 'unix:///run/containerd/containerd.sock';
const USUAL_SOCKETS = [CONTAINERD, 'unix:///run/crio/crio.sock', 'unix:///run/cri-dockerd.sock'];
const DOCKERSHIM = 'unix:///var/run/dockershim.sock';

type Runtime = Detected<'criSocket' | 'cgroupDriver'>;

/** The CRI socket and the cgroup driver. Unless `needsRuntime`, a runtime that is down matters only if a fact is missing. */
export async function detectRuntime(
  host: Host,
  given: GivenFacts,
  kubeletVersion: () => Promise<string>,
  needsRuntime: boolean,
): Promise<Runtime> {
  if (given.criSocket && given.cgroupDriver && !needsRuntime) {
    return { facts: { criSocket: given.criSocket, cgroupDriver: given.cgroupDriver }, findings: [] };
  }
  if (given.criSocket && isDockershim(given.criSocket.value))
    return viaDocker(host, given.criSocket, given, needsRuntime);
  // Dockershim's socket is the kubelet's own, and exists only while it runs. Docker's containerd is not for the kubelet.
  if (!given.criSocket && (await host.files.stat('/run/docker.sock')) && minorOf(await kubeletVersion()) < 24) {
    return viaDocker(host, { value: DOCKERSHIM, source: '/run/docker.sock exists' }, given, needsRuntime);
  }

  const endpoints = given.criSocket ? [given.criSocket.value] : USUAL_SOCKETS;
  const probes = await Promise.all(endpoints.map((endpoint) => probeRuntime(host, endpoint)));
  const answers = probes.filter((probe) => 'runtime' in probe);
  const [answer] = answers;
  if (answer && answers.length === 1) return factsOf(host, answer, given, await kubeletVersion());

  const problem = answer ? tooManyRuntimes(answers) : await noRuntime(host, probes, given.criSocket !== undefined);
  const criSocket = given.criSocket ?? { value: answer?.endpoint ?? CONTAINERD, source: STATED_DEFAULT };
  const driver = given.cgroupDriver ?? answer?.cgroupDriver ?? (await driverFromFiles(host, criSocket.value));
  const assumed = [!given.criSocket && criSocket.value, !driver && 'the cgroup driver systemd']
    .filter(Boolean)
    .join(' and ');
  return {
    facts: { criSocket, cgroupDriver: driver ?? ASSUMED_DRIVER },
    findings: assumed || needsRuntime ? [{ ...problem, assumed: assumed || undefined }] : [],
  };
}

/** For a caller that needs the runtime to answer. Every kubelet since dockershim's removal finds the same one. */
export const detectRunningRuntime = (host: Host, given: GivenFacts, kubeletVersion = '1.24.0'): Promise<Runtime> =>
  detectRuntime(host, given, () => Promise.resolve(kubeletVersion), true);

const ASSUMED_DRIVER = { value: 'systemd', source: STATED_DEFAULT };

async function factsOf(host: Host, answer: RuntimeInfo, given: GivenFacts, kubeletVersion: string): Promise<Runtime> {
  const { endpoint, runtime, notReady, api } = answer;
  const criSocket = given.criSocket ?? { value: endpoint, source: `${runtime} answers there` };
  const found = answer.cgroupDriver ?? (await driverFromFiles(host, `${runtime} ${endpoint}`));
  const findings = [pass('CRI', `${runtime} answers at ${endpoint}`)];
  if (notReady)
    findings[0] = { ...fail('CRI', `${runtime} is not ready: ${notReady}`, SEE_RUNTIME_LOG), transient: true };
  if (api === 'v1alpha2' && minorOf(kubeletVersion) >= 26) {
    const message = `${runtime} serves only CRI v1alpha2, which kubelets dropped in 1.26`;
    findings[0] = fail('CRI', message, 'Upgrade the runtime.');
  }
  if (!found && !given.cgroupDriver) {
    const message = `${runtime} does not say which cgroup driver it uses`;
    findings.push({ ...fail('CgroupDriver', message, 'Name it with --cgroup-driver.'), assumed: ASSUMED_DRIVER.value });
  }
  return {
    facts: { criSocket, cgroupDriver: given.cgroupDriver ?? found ?? ASSUMED_DRIVER },
    findings: [...findings, ...(await validateDriver(host, found, given.cgroupDriver))],
  };
}

async function viaDocker(host: Host, criSocket: Fact, given: GivenFacts, needsRuntime: boolean): Promise<Runtime> {
  const found = await detectDockerDriver(host);
  if ('value' in found) {
    const findings = await validateDriver(host, found, given.cgroupDriver);
    return { facts: { criSocket, cgroupDriver: given.cgroupDriver ?? found }, findings };
  }
  const message = `'docker info' gave no cgroup driver: ${found.complaint}`;
  const finding = needsRuntime
    ? { ...fail('CRI', message, 'Start Docker.'), transient: true }
    : warn('CgroupDriver', message, 'Start Docker, or name the driver with --cgroup-driver.');
  return { facts: { criSocket, cgroupDriver: given.cgroupDriver }, findings: [finding] };
}

async function validateDriver(host: Host, found: Fact | undefined, given: Fact | undefined): Promise<Finding[]> {
  if (found && given && found.value !== given.value) {
    const message = `${given.source} sets the cgroup driver ${given.value}, but ${found.source} has ${found.value}`;
    const hint = 'Pods fail or restart unless the two agree; leave the setting out to follow the runtime.';
    return [warn('CgroupDriver', message, hint)];
  }
  if (found?.value !== 'cgroupfs' || (await host.initSystem())?.kind !== 'systemd') return [];
  const message = `The runtime uses the cgroupfs driver on a systemd host (${found.source}), and the kubelet will follow it`;
  const hint = 'For containerd, set SystemdCgroup = true in the runc options of its config';
  return [warn('CgroupDriver', message, `${hint}; 'containerd config dump' shows whether it took effect.`)];
}

const tooManyRuntimes = (answers: RuntimeInfo[]): Finding =>
  fail(
    'CRI',
    `More than one container runtime answers: ${answers.map(({ runtime }) => runtime).join(', ')}`,
    `Choose with ${answers.map(({ endpoint }) => `--cri-socket ${endpoint}`).join(' or ')}.`,
  );

async function noRuntime({ exec }: Host, probes: Probe[], socketIsGiven: boolean): Promise<Finding> {
  const failures = probes.flatMap((probe) => ('failure' in probe && probe.failure ? [probe.failure] : []));
  const transient = failures.find((failure) => failure.transient);
  const installed = async (...programs: string[]): Promise<boolean> =>
    (await Promise.all(programs.map((program) => exec.which(program)))).some(Boolean);
  // Docker's containerd has its CRI off for good reason, and the runtime that is meant may not have started yet.
  const anotherMayCome = !socketIsGiven && (await installed('crio', 'cri-dockerd'));
  if (transient ?? (failures[0] && !anotherMayCome)) return transient ?? (failures[0] as Finding);

  if (!socketIsGiven && !anotherMayCome && !(await installed('containerd'))) {
    const hint = 'Install containerd or CRI-O, or name a socket with --cri-socket.';
    return fail('CRI', 'No container runtime is installed', hint);
  }
  const places = probes.map(({ endpoint }) => endpoint).join(', ');
  const hint = failures[0]?.hint ?? SEE_RUNTIME_LOG;
  return { ...fail('CRI', `No container runtime answers at ${places}`, hint), transient: true };
}
