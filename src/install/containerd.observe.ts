// The files that make containerd a service that suits the kubelet, as far as they are nodeboot's to write.
import { type DesiredFile, textAt } from '../engine/files.ts';
import type { Run } from '../engine/run.ts';
import { parseUnit } from '../kubelet/command-line.ts';
import { isWrittenByNodeboot } from '../kubelet/configuration.render.ts';
import type { GivenFacts } from '../kubelet/facts.ts';
import { pauseImage } from '../kubelet/version-table.ts';
import { findUnit } from '../node/detect/kubelet-unit.observe.ts';
import { driverFromFiles } from '../runtime/cgroup-driver.observe.ts';
import { KNOWN_RUNTIMES, isOpenRc } from '../runtime/hints.ts';
import { askSocket } from '../runtime/runtime-info.observe.ts';
import { NodebootError } from '../support/errors.ts';
import type { Fact } from '../support/findings.ts';
import { CONTAINERD_CONFIG, CONTAINERD_UNIT, DEFAULT_CRI_SOCKET, WANTED_UNITS } from '../support/paths.ts';
import * as own from './containerd-files.render.ts';
import type { ContainerdSetup } from './install.render.ts';
import { type Installed, obstacleAt, refuseObstacles, which } from './installed.observe.ts';

export interface RuntimeGoal {
  kubernetes: string;
  given: GivenFacts;
  imageRepository: string | undefined;
  /** It is a node already, and the settings under its pods must not change. */
  isJoined: boolean;
  /** Other machines will boot from it, so it gets nothing that is particular to this one. */
  isImage?: boolean;
}

export const CONTAINERD_WANTED = `${WANTED_UNITS}/containerd.service`;
const SOCKET = DEFAULT_CRI_SOCKET.replace('unix://', '');

/** False on a host that has chosen another runtime. */
export async function usesContainerd({ host }: Run, { given }: RuntimeGoal): Promise<boolean> {
  if (given.criSocket) return given.criSocket.value.replace('/var/run/', '/run/') === DEFAULT_CRI_SOCKET;
  const others = KNOWN_RUNTIMES.filter(({ program }) => program !== 'containerd');
  return !(await Promise.all(others.map(({ program }) => which(host, program)))).some(Boolean);
}

export async function observeContainerd(run: Run, containerd: Installed, goal: RuntimeGoal): Promise<ContainerdSetup> {
  const { host } = run;
  const { target } = host;
  const isLive = target.root === '/';
  const isUp = isLive && (await host.files.stat(SOCKET)) !== undefined;
  const openRc = isLive ? await isOpenRc(host) : !!(await target.stat('/sbin/openrc-run'));
  if (openRc && containerd.isOwn) {
    const message = 'This host runs OpenRC, and nodeboot makes containerd a service only under systemd';
    throw new NodebootError('INSTALL_BLOCKED', message, "Install the distribution's containerd, and run this again.");
  }
  const unit = await findUnit(target, 'containerd');
  // A containerd that runs without a unit is left to whatever started it.
  const isService = !openRc && (containerd.isOwn || !!unit || !isUp);
  const files = isService
    ? [...(await serviceFiles(run, containerd, unit, goal)), ...(await configFiles(run, containerd, goal))]
    : [];
  const config = textAt(files, CONTAINERD_CONFIG);
  if (isUp && !containerd.isOwn && !config) await requireCri(run);
  const asked = goal.given.cgroupDriver;
  const found = await driverOf(run, config, isUp && !asked);
  if (asked && found && found.value !== asked.value)
    run.reporter.warn(
      `${CONTAINERD_CONFIG} keeps the cgroup driver ${found.value}, though ${asked.value} is asked for. Set SystemdCgroup there.`,
      'SETTING_OUTRANKED',
    );
  const cgroupDriver = asked ?? found ?? { value: 'systemd', source: CONTAINERD_CONFIG };
  return { files, isService, isComing: !isUp, cgroupDriver };
}

async function driverOf({ host }: Run, config: string | undefined, isAskedLater: boolean): Promise<Fact | undefined> {
  if (config) return { value: own.settingsOfConfig(config).cgroupDriver, source: CONTAINERD_CONFIG };
  return isAskedLater ? undefined : driverFromFiles({ ...host, files: host.target }, DEFAULT_CRI_SOCKET);
}

async function requireCri({ host }: Run): Promise<void> {
  const probe = await askSocket(host, DEFAULT_CRI_SOCKET);
  const failure = 'failure' in probe ? probe.failure : undefined;
  // A dry run may lack the right to ask.
  if (failure && !failure.transient && host.system.isRoot()) refuseObstacles([{ hint: '', ...failure }]);
}

type Unit = Awaited<ReturnType<typeof findUnit>>;

async function serviceFiles(run: Run, containerd: Installed, unit: Unit, goal: RuntimeGoal): Promise<DesiredFile[]> {
  const { target } = run.host;
  const isEnabled = await target.lstat(CONTAINERD_WANTED);
  const enabling = isEnabled ? [] : [{ path: CONTAINERD_WANTED, linkTo: unit?.path ?? CONTAINERD_UNIT }];
  if (unit && !isWrittenByNodeboot(unit.content)) {
    if (unit.content === '')
      refuseObstacles([{ message: `${unit.path} is masked`, hint: "Run 'systemctl unmask containerd'." }]);
    const program = parseUnit([unit]).execStart[0]?.text ?? '';
    if (containerd.isOwn && ![containerd.path, 'containerd'].includes(program))
      refuseObstacles([await obstacleAt(run, unit.path, `starts ${program}, and not ${containerd.path}`)]);
    return enabling;
  }
  const proxies = goal.isImage ? undefined : own.renderProxyEnv(run.env);
  // A dry run may lack the right to read it.
  const present = proxies && (await target.read(own.CONTAINERD_ENV_FILE).catch(() => ''));
  return [
    { path: CONTAINERD_UNIT, content: own.renderContainerdUnit(containerd.path) },
    { path: own.CONTAINERD_PRESET, content: own.CONTAINERD_PRESET_TEXT },
    ...enabling,
    ...(proxies && (present === undefined || own.isUnedited(present))
      ? [{ path: own.CONTAINERD_ENV_FILE, content: proxies, secret: true }]
      : []),
  ];
}

async function configFiles({ host }: Run, containerd: Installed, goal: RuntimeGoal): Promise<DesiredFile[]> {
  const isThere = await host.target.lstat(CONTAINERD_CONFIG);
  const present = isThere?.type === 'file' ? await host.target.read(CONTAINERD_CONFIG) : undefined;
  const isOurs = isThere ? own.isUnedited(present ?? '') : containerd.isOwn || !goal.isJoined;
  if (!isOurs) return [];
  const had = present ? own.settingsOfConfig(present) : undefined;
  const settings = {
    pauseImage: pauseImage(goal.kubernetes, goal.imageRepository ?? had?.pauseImage.replace(/\/pause:[^/]*$/, '')),
    cgroupDriver: goal.given.cgroupDriver?.value ?? had?.cgroupDriver ?? 'systemd',
    restrictsOomScore: host.target.root === '/' && !!(await host.initSystem()) && (await lacksResourceCapability(host)),
    ...(goal.isJoined && had),
  };
  return [{ path: CONTAINERD_CONFIG, content: own.renderContainerdConfig(containerd.version ?? '', settings) }];
}

const CAP_SYS_RESOURCE = 1n << 24n;

/** The services of a host get no capability that its first process may not have. */
async function lacksResourceCapability(host: Run['host']): Promise<boolean> {
  const bounds = /^CapBnd:\s*([\da-f]+)$/m.exec((await host.files.read('/proc/1/status')) ?? '')?.[1];
  return bounds !== undefined && (BigInt(`0x${bounds}`) & CAP_SYS_RESOURCE) === 0n;
}
