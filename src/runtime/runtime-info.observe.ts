import { CriError } from '../host/cri/cri.ts';
import type { Host } from '../host/host.ts';
import { type Fact, type Finding, fail } from '../support/findings.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';
import { driverFromStatus } from './cgroup-driver.observe.ts';
import { identifyRuntime, isOpenRc, startHint } from './hints.ts';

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
  const config = (isContainerd && (await host.files.read(CONTAINERD_CONFIG))) || '';
  const disabled = /^[ \t]*disabled_plugins\s*=\s*\[[^\]]*["'.]cri["'.]/m.exec(config);
  if (!disabled) {
    const look = isContainerd ? 'Look for "failed to load plugin" in containerd\'s log' : "Look at the runtime's log";
    return fail('CRI', `${endpoint} answers, but serves no CRI`, `${look}, or name another socket with --cri-socket.`);
  }
  const line = config.slice(0, disabled.index).split('\n').length;
  const restart = (await isOpenRc(host)) ? 'rc-service containerd restart' : 'systemctl restart containerd';
  const hint = `Take "cri" out of that list, then run '${restart}'.`;
  return fail('CRI', `containerd's CRI plugin is turned off by disabled_plugins at ${CONTAINERD_CONFIG}:${line}`, hint);
}
