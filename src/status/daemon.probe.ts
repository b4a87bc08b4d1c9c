// Whether the daemon runs, however it was started, and from which executable.
import { type Observation, type Probing, failing, healthy, warning } from '../health/probe.ts';
import type { Host } from '../host/host.ts';
import { type ProcessInfo, isOutdated } from '../host/system.ts';
import { findDaemon, isScript, programOf } from '../node/daemon.observe.ts';
import { isOpenRc, restartCommand } from '../runtime/hints.ts';
import { readDaemonConfig } from '../state/daemon-config.observe.ts';
import { isEmpty } from '../support/data.ts';
import { NodebootError, allow } from '../support/errors.ts';
import { DAEMON_UNIT, NETWORK_FILE } from '../support/paths.ts';
import { silentReporter } from '../support/reporter.ts';

export async function probeDaemon(probing: Probing): Promise<Observation[]> {
  const { host } = probing;
  const daemon = await findDaemon(host);
  if (!daemon) {
    const unkept = 'No daemon runs, so the pod network gets no route to a new node, and none at all after a boot';
    if (await host.target.stat(NETWORK_FILE)) return [failing(unkept, await startHint(host))];
    if (!(await isConfigured(probing))) return [];
    return [failing("The config has 'daemon:' settings, and no daemon runs", await startHint(host))];
  }
  const restart = `Run ${await restartCommand(host, 'nodeboot')}.`;
  if (daemon.isStopped) return [failing('The daemon is frozen', restart)];
  const program = programOf(daemon);
  if (await isReplaced(host, daemon))
    return [warning(`${program} has been replaced, and the daemon still runs the old one`, restart)];
  const onPath = await host.exec.which('nodeboot');
  if (
    !onPath ||
    !program.startsWith('/') ||
    (await host.files.realPath(onPath)) === (await host.files.realPath(program))
  )
    return [healthy(`Process ${daemon.pid}`)];
  const hint = `Remove the one that you do not want. If that is the daemon's, correct its unit. Then: ${restart}`;
  return [warning(`The daemon runs ${program}, and 'nodeboot' on the PATH is another, ${onPath}`, hint)];
}

// A process's start is known to within 20 ms.
const SLACK_MS = 50;

async function isReplaced({ files }: Host, daemon: ProcessInfo): Promise<boolean> {
  const program = programOf(daemon);
  if (!program.startsWith('/')) return false;
  if (!isScript(daemon)) return isOutdated(files, { ...daemon, args: [program] });
  return ((await files.stat(program))?.modifiedAt ?? Infinity) > daemon.startedAt + SLACK_MS;
}

/** By the settings in use, or by the files that only a daemon would apply. */
async function isConfigured({ host, subject: { state } }: Probing): Promise<boolean> {
  if (!state) return false;
  const wanted = await readDaemonConfig({ host, reporter: silentReporter }, state).catch(
    allow((error) => error instanceof NodebootError),
  );
  return !isEmpty((wanted?.documents ?? state.inputs).NodebootConfiguration?.daemon ?? {});
}

async function startHint(host: Host): Promise<string> {
  if (await isOpenRc(host)) return "Start 'nodeboot daemon' as a service, or take those settings out.";
  const { exists } = (await (await host.initSystem())?.status('nodeboot')) ?? {};
  const write = exists ? '' : `'nodeboot daemon unit > ${DAEMON_UNIT}' and `;
  return `Run ${write}'systemctl enable --now nodeboot'. If it stops again, 'journalctl -u nodeboot' says why.`;
}
