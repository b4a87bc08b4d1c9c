import { CriError } from '../host/cri/cri.ts';
import type { Host } from '../host/host.ts';
import { errorOfLine } from '../kubelet/log.ts';
import { type Fact, type Finding, fail } from '../support/findings.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';
import { excerpt } from '../support/text.ts';
import { driverFromStatus } from './cgroup-driver.observe.ts';
import { findConfigLine, findContainerdProcess } from './containerd.observe.ts';
import { identifyRuntime, restartCommand, startHint } from './hints.ts';

export interface RuntimeInfo {
  endpoint: string;
  /** Its name and version. */
  runtime: string;
  api: 'v1' | 'v1alpha2';
  notReady?: string;
  cgroupDriver?: Fact;
}

/** A socket that does not exist has no `failure`. */
export type SocketAnswer = RuntimeInfo | { endpoint: string; failure?: Finding };

export async function askSocket(host: Host, endpoint: string): Promise<SocketAnswer> {
  // A folder that only root may enter hides the socket; connecting then says so.
  const exists = await host.files.stat(endpoint.replace('unix://', '')).catch(() => true);
  if (!exists) return { endpoint };
  const cri = await host.cri(endpoint);
  try {
    const asking = [cri.version(), cri.status(), cri.cgroupDriver()] as const;
    const [{ name, version, api }, status, reported] = await Promise.all(asking);
    const ready = status.conditions.find(({ type }) => type === 'RuntimeReady');
    const driver = reported ?? driverFromStatus(status.config);
    return {
      endpoint,
      runtime: `${name} ${version}`,
      api,
      notReady: ready?.status === false ? ready.message || ready.reason || 'RuntimeReady is false' : undefined,
      cgroupDriver: driver && { value: driver, source: `${name} (CRI ${reported ? 'RuntimeConfig' : 'Status'})` },
    };
  } catch (error) {
    if (!(error instanceof CriError)) throw error;
    return { endpoint, failure: await explain(host, endpoint, error) };
  } finally {
    cri.close();
  }
}

async function explain(host: Host, endpoint: string, { kind, message }: CriError): Promise<Finding> {
  if (kind === 'denied') return fail('CRI', `Cannot open ${endpoint}: ${message}`, 'Run nodeboot as root.');
  const runtime = identifyRuntime(endpoint);
  if (kind === 'failed') {
    const silent = `The container runtime at ${endpoint} does not answer: ${message}`;
    return { ...fail('CRI', silent, await startHint(host, runtime)), transient: true };
  }
  const isContainerd = runtime?.program === 'containerd';
  const cause = isContainerd && (await explainNoCri(host));
  const look = isContainerd ? 'Look for "failed to load plugin" in containerd\'s log' : "Look at the runtime's log";
  return (
    cause || fail('CRI', `${endpoint} answers, but serves no CRI`, `${look}, or name another socket with --cri-socket.`)
  );
}

async function explainNoCri(host: Host): Promise<Finding | undefined> {
  const restart = await restartCommand(host, 'containerd');
  const disabled = await findConfigLine(host.files, /^[ \t]*disabled_plugins\s*=\s*\[[^\]]*["'.]cri["'.]/m);
  if (disabled) {
    const hint = `Take "cri" out of that list, then run ${restart}.`;
    return fail('CRI', `containerd's CRI plugin is turned off by disabled_plugins at ${disabled}`, hint);
  }
  const { startedAt } = (await findContainerdProcess(host)) ?? {};
  const lines = (startedAt && (await (await host.initSystem())?.log('containerd', startedAt - 1000))) || [];
  const failures = lines.flatMap((line) => (/failed to load plugin.*\bcri\b/.test(line) && errorOfLine(line)) || []);
  // The plugins that need the one that failed then fail too, and say less.
  const [cause] = failures;
  const hint = `Fix what it names in ${CONTAINERD_CONFIG}, then run ${restart}.`;
  return cause
    ? fail('CRI', `containerd serves no CRI, since it could not load that plugin: ${excerpt(cause)}`, hint)
    : undefined;
}
