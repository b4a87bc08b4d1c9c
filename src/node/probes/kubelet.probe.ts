import { type Observation, type Probing, ask, failing, healthy } from '../../health/probe.ts';
import type { InitSystem } from '../../host/init-system.ts';
import type { ProcessInfo } from '../../host/system.ts';
import { errorOfLine, findErrorLine } from '../../kubelet/log.ts';
import { formatSpan } from '../../support/duration.ts';
import { isCrashLooping, seeLog } from '../kubelet-process.observe.ts';

const RECENT_MS = 120_000;

export async function probeKubelet(probing: Probing): Promise<Observation[]> {
  const initSystem = await probing.host.initSystem();
  if (!initSystem) return [failing('Neither systemd nor OpenRC is running', 'Run this on the booted host.')];
  const { value: status, error } = await ask(probing, () => initSystem.status('kubelet'));
  const command = (verb: string): string =>
    initSystem.kind === 'systemd' ? `'systemctl ${verb} kubelet'` : `'rc-service kubelet ${verb}'`;
  if (!status) {
    const why = error?.code === 'SERVICE_ERROR' ? error.message : `${initSystem.kind} does not answer`;
    return [failing(`The kubelet's state is not known: ${why}`, `See ${command('status')}.`, { breaks: [] })];
  }
  const { exists, masked, active, busy, enabled, pid } = status;
  probing.report.kubelet = { running: pid !== undefined, enabled, pid };
  if (!exists) return [failing('The kubelet has no service', `${probing.subject.runAgain}.`)];
  if (masked) return [failing("The kubelet's service is masked", `Run ${command('unmask')}, and start it.`)];
  if (!pid && (busy || !active)) {
    const hint = busy ? "If that lasts, 'systemctl list-jobs' shows what for." : `Run ${command('start')}.`;
    return [
      failing(busy ? 'The kubelet is waiting to start' : 'The kubelet is not running', hint, { isTransient: true }),
    ];
  }
  // A kubelet that has just restarted is watched for half of the time that is left.
  if ((await ask(probing, (watching) => isCrashLooping(watching, status), 0.5)).value) {
    const line = (await ask(probing, () => lastExit(initSystem))).value;
    return [failing(`The kubelet keeps exiting${line ? `: ${line}` : ''}`, `Fix what it names. ${seeLog(initSystem)}`)];
  }
  const { startedAt = Date.now(), isStopped } = (await probing.host.system.process(pid!)) ?? {};
  if (isStopped) return [failing(`The kubelet (process ${pid}) is frozen`, `Run ${command('restart')}.`)];
  return [healthy(`Process ${pid}, for ${formatSpan(Math.max(0, Date.now() - startedAt))}`)];
}

async function lastExit(initSystem: InitSystem): Promise<string | undefined> {
  const lines = await initSystem.log('kubelet', Date.now() - RECENT_MS);
  const [before = -1, end] = lines.flatMap((line, at) => (line.includes('Main process exited') ? at : [])).slice(-2);
  const last =
    end === undefined ? lines.slice(0, before < 0 ? undefined : before + 1) : lines.slice(before + 1, end + 1);
  return findErrorLine(last) ?? last.at(-1);
}

/** The kubelet's process, if it has one. */
export const kubeletProcess = (probing: Probing): Promise<ProcessInfo | undefined> =>
  probing.keep('kubelet process', async () => {
    const { host } = probing;
    const { value } = await ask(probing, async () => (await host.initSystem())?.status('kubelet'), 0.9);
    return value?.pid ? host.system.process(value.pid) : undefined;
  });

// The kubelet's longest back-off is five minutes.
const RETRIES_WITHIN_MS = 330_000;

/** What the kubelet that runs now has logged lately. It is read once for all probes. Undefined if that takes too long. */
export const kubeletLog = (probing: Probing): Promise<string[] | undefined> =>
  probing.keep('kubelet log', async () => {
    const since = Math.max(Date.now() - RETRIES_WITHIN_MS, (await kubeletProcess(probing))?.startedAt ?? 0);
    return (await ask(probing, async ({ host }) => (await host.initSystem())?.log('kubelet', since), 0.95)).value;
  });

/** Why the kubelet last failed to report to the cluster. Its other errors are mostly harmless. */
export async function lastReportError(probing: Probing): Promise<string | undefined> {
  const log = await kubeletLog(probing);
  // Each round of attempts ends with a line that only counts them.
  const line = log?.findLast((text) => /Failed to (update|ensure) lease( exists|")|Unable to register node/.test(text));
  return line && errorOfLine(line)?.replace(/:\d+->/, '->');
}
