import { clientOf } from '../../engine/run.ts';
import { type Observation, type Probing, ask, failing, healthy, warning } from '../../health/probe.ts';
import { SET_THE_CLOCK } from '../../net/transport.ts';
import { BACKDATED_MS } from '../../pki/cluster-pki.ts';
import { parseCertificates } from '../../pki/inspect.ts';
import { formatSpan, formatTime } from '../../support/duration.ts';
import { askForOwnNode, sharedServerOf } from './cluster.probe.ts';

const WARN_SKEW_MS = 60_000;

export async function probeClock(probing: Probing): Promise<Observation[]> {
  const now = formatTime(Date.now());
  const [ca] = parseCertificates(probing.subject.identity?.access.ca ?? '');
  const madeAt = Date.parse(ca?.validFrom ?? '');
  if (madeAt > Date.now())
    return [failing(`The clock says ${now}, before the cluster's CA was made at ${formatTime(madeAt)}`, SET_THE_CLOCK)];

  const server = await sharedServerOf(probing);
  const aheadMs = server === undefined ? undefined : await skewFrom(probing, server);
  if (aheadMs === undefined || !(Math.abs(aheadMs) > WARN_SKEW_MS)) return [healthy(now)];
  const skew = `${formatSpan(Math.abs(aheadMs))} ${aheadMs > 0 ? 'ahead of' : 'behind'} that of ${server}`;
  const report = Math.abs(aheadMs) > BACKDATED_MS ? failing : warning;
  return [report(`The clock says ${now}, ${skew}`, `${SET_THE_CLOCK} If it is right, set the control planes'.`)];
}

async function skewFrom(probing: Probing, server: string): Promise<number | undefined> {
  const { error, ...reply } = await askForOwnNode(probing, server);
  let { aheadMs } = reply;
  if (error?.code !== 'CLOCK_SKEW' && error?.code !== 'TLS_UNTRUSTED') return aheadMs;
  // A wrong clock makes good certificates look bad, so this asks for the time alone, and sends no credentials.
  const onDate = (time: number): void => void (aheadMs = Date.now() - time);
  const api = clientOf(probing, { server, insecure: true });
  await ask(probing, ({ signal }) => api.call('GET', '/livez', { signal, isText: true, onDate }));
  return aheadMs;
}
