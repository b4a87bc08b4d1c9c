import type { Host } from '../host/host.ts';
import type { Detected, GivenFacts } from '../kubelet/facts.ts';
import { isDockershim } from '../kubelet/flags.render.ts';
import { minorOf } from '../kubelet/version.ts';
import { type Fact, type Finding, STATED_DEFAULT, fail, pass, warn } from '../support/findings.ts';
import { DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import { detectDockerDriver, driverFromFiles } from './cgroup-driver.observe.ts';
import { KNOWN_RUNTIMES, driverHint, identifyRuntime, isOpenRc, startHint } from './hints.ts';
import { type RuntimeInfo, type SocketAnswer, askSocket } from './runtime-info.observe.ts';

const USUAL_SOCKETS = [DEFAULT_CRI_SOCKET, 'unix:///run/crio/crio.sock', 'unix:///run/cri-dockerd.sock'];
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
  const probes = await Promise.all(endpoints.map((endpoint) => askSocket(host, endpoint)));
  const answers = probes.filter((probe) => 'runtime' in probe);
  const [answer] = answers;
  if (answer && answers.length === 1) return factsOf(host, answer, given, await kubeletVersion());

  const problem = answer ? tooManyRuntimes(answers) : await noRuntime(host, probes, given.criSocket !== undefined);
  const criSocket = given.criSocket ?? { value: answer?.endpoint ?? DEFAULT_CRI_SOCKET, source: STATED_DEFAULT };
  const driver = given.cgroupDriver ?? answer?.cgroupDriver ?? (await driverFromFiles(host, criSocket.value));
  const cgroupDriver = driver ?? (await assumeDriver(host));
  const assumed = [!given.criSocket && criSocket.value, !driver && `the cgroup driver ${cgroupDriver.value}`]
    .filter(Boolean)
    .join(' and ');
  return {
    facts: { criSocket, cgroupDriver },
    findings: assumed || needsRuntime ? [{ ...problem, assumed: assumed || undefined }] : [],
  };
}

/** For a caller that needs the runtime to answer. Every kubelet since dockershim's removal finds the same one. */
export const detectRunningRuntime = (host: Host, given: GivenFacts, kubeletVersion = '1.24.0'): Promise<Runtime> =>
  detectRuntime(host, given, () => Promise.resolve(kubeletVersion), true);

const assumeDriver = async (host: Host): Promise<Fact> => ({
  value: (await isOpenRc(host)) ? 'cgroupfs' : 'systemd',
  source: STATED_DEFAULT,
});

async function factsOf(host: Host, answer: RuntimeInfo, given: GivenFacts, kubeletVersion: string): Promise<Runtime> {
  const { endpoint, runtime, notReady, api } = answer;
  const criSocket = given.criSocket ?? { value: endpoint, source: `${runtime} answers there` };
  const found = answer.cgroupDriver ?? (await driverFromFiles(host, endpoint, runtime));
  const cgroupDriver = given.cgroupDriver ?? found ?? (await assumeDriver(host));
  const findings = [pass('CRI', `${runtime} answers at ${endpoint}`)];
  if (notReady) {
    const hint = await startHint(host, identifyRuntime(runtime, endpoint));
    findings[0] = { ...fail('CRI', `${runtime} is not ready: ${notReady}`, hint), transient: true };
  }
  if (api === 'v1alpha2' && minorOf(kubeletVersion) >= 26) {
    const message = `${runtime} serves only CRI v1alpha2, which kubelets dropped in 1.26`;
    findings[0] = fail('CRI', message, 'Upgrade the runtime.');
  }
  if (!found && !given.cgroupDriver) {
    const message = `${runtime} does not say which cgroup driver it uses`;
    findings.push({ ...fail('CgroupDriver', message, 'Name it with --cgroup-driver.'), assumed: cgroupDriver.value });
  }
  return {
    facts: { criSocket, cgroupDriver },
    findings: [...findings, ...(await validateDriver(host, runtime, found, given.cgroupDriver))],
  };
}

async function viaDocker(host: Host, criSocket: Fact, given: GivenFacts, needsRuntime: boolean): Promise<Runtime> {
  const found = await detectDockerDriver(host);
  if ('value' in found) {
    const findings = await validateDriver(host, 'docker', found, given.cgroupDriver);
    return { facts: { criSocket, cgroupDriver: given.cgroupDriver ?? found }, findings };
  }
  const message = `'docker info' gave no cgroup driver: ${found.error}`;
  const finding = needsRuntime
    ? { ...fail('CRI', message, 'Start Docker.'), transient: true }
    : warn('CgroupDriver', message, 'Start Docker, or name the driver with --cgroup-driver.');
  // Left to itself, the kubelet would take the cluster's driver, which is most often systemd.
  const cgroupDriver = given.cgroupDriver ?? ((await isOpenRc(host)) ? await assumeDriver(host) : undefined);
  return { facts: { criSocket, cgroupDriver }, findings: [finding] };
}

async function validateDriver(host: Host, runtime: string, found?: Fact, given?: Fact): Promise<Finding[]> {
  const needsSystemd = [found, given].find((fact) => fact?.value === 'systemd');
  if (needsSystemd && (await isOpenRc(host))) {
    const message = `The cgroup driver is systemd (${needsSystemd.source}), but this host runs OpenRC`;
    const hint =
      needsSystemd === found
        ? driverHint(identifyRuntime(runtime), 'cgroupfs')
        : 'Leave the setting out to follow the runtime.';
    return [fail('CgroupDriver', message, hint)];
  }
  if (found && given && found.value !== given.value) {
    const message = `${given.source} sets the cgroup driver ${given.value}, but ${found.source} has ${found.value}`;
    const hint = 'Pods fail or restart unless the two agree; leave the setting out to follow the runtime.';
    return [warn('CgroupDriver', message, hint)];
  }
  if (found?.value !== 'cgroupfs' || (await host.initSystem())?.kind !== 'systemd') return [];
  const message = `The runtime uses the cgroupfs driver on a systemd host (${found.source}), and the kubelet will follow it`;
  return [warn('CgroupDriver', message, driverHint(identifyRuntime(runtime), 'systemd'))];
}

const tooManyRuntimes = (answers: RuntimeInfo[]): Finding =>
  fail(
    'CRI',
    `More than one container runtime answers: ${answers.map(({ runtime }) => runtime).join(', ')}`,
    `Choose with ${answers.map(({ endpoint }) => `--cri-socket ${endpoint}`).join(' or ')}.`,
  );

export const NO_RUNTIME = 'No container runtime is installed';

async function noRuntime(host: Host, probes: SocketAnswer[], socketIsGiven: boolean): Promise<Finding> {
  const failures = probes.flatMap((probe) => ('failure' in probe && probe.failure ? [probe.failure] : []));
  const [failure] = failures;
  const transient = failures.find((found) => found.transient);
  if (transient) return transient;
  const paths = await Promise.all(KNOWN_RUNTIMES.map(({ program }) => host.exec.which(program)));
  const installed = KNOWN_RUNTIMES.filter((_, index) => paths[index]);
  // Docker's containerd has its CRI off for good reason, and the runtime that is meant may not have started yet.
  const other = installed.find(({ program }) => program !== 'containerd');
  const anotherMayCome = !socketIsGiven && other !== undefined;
  if (failure && !anotherMayCome) return failure;

  if (!socketIsGiven && installed.length === 0) {
    const hint = 'Install containerd, as --install does, or CRI-O; or name a socket with --cri-socket.';
    return fail('CRI', NO_RUNTIME, hint);
  }
  const places = probes.map(({ endpoint }) => endpoint).join(', ');
  const meant = socketIsGiven ? identifyRuntime(places) : (other ?? installed[0]);
  const hint = (await startHint(host, meant)) + (failure ? ` ${failure.message}. ${failure.hint}` : '');
  return { ...fail('CRI', `No container runtime answers at ${places}`, hint), transient: true };
}
