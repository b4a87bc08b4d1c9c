import { askCluster } from '../cluster/admin-api.ts';
import type { View } from '../engine/resource.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { SET_THE_CLOCK } from '../net/transport.ts';
import { BACKDATED_MS, isNotYetValid, readKubeconfig, startOf } from '../pki/cluster-pki.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { formatSpan, formatTime } from '../support/duration.ts';
import { NodebootError, allowCode } from '../support/errors.ts';
import { ADMIN_KUBECONFIG } from '../support/paths.ts';

/**
 * Comes before anything is signed, since a certificate from a wrong clock is of no use. The clock is in doubt when it is
 * before the start of the CA, or when the cluster's API server has another time.
 */
export async function requireSoundClock(run: Run & Partial<Pick<View, 'mayAskCluster'>>, ca = ''): Promise<void> {
  const [signer] = parseCertificates(ca);
  if (signer && isNotYetValid(signer))
    throw inDoubt(`before the CA's start at ${formatTime(startOf(signer))}`, SET_THE_CLOCK);
  const skew = run.mayAskCluster === false ? undefined : await run.keep('clock skew', () => findSkew(run));
  if (skew) throw inDoubt(skew, `${SET_THE_CLOCK} If it is right, set the other control planes'.`);
}

const inDoubt = (why: string, hint: string): NodebootError =>
  new NodebootError(
    'CLOCK_SKEW',
    `nodeboot signs nothing while the clock says ${formatTime(Date.now())}, ${why}`,
    hint,
  );

async function findSkew(run: Run): Promise<string> {
  const { server } = (await readKubeconfig(ADMIN_KUBECONFIG, run.host.target).catch(allowCode('PKI_UNUSABLE'))) ?? {};
  if (!server) return '';
  let aheadMs = 0;
  const onDate = (time: number): void => void (aheadMs = Date.now() - time);
  // A wrong clock makes good certificates look bad, so this asks for the time alone, and sends no credentials.
  const client = Promise.resolve(clientOf(run, { server, insecure: true }));
  await askCluster(run, client, (api, signal) => api.call('GET', '/livez', { signal, isText: true, onDate }));
  if (!(Math.abs(aheadMs) > BACKDATED_MS)) return '';
  return `${formatSpan(Math.abs(aheadMs))} ${aheadMs > 0 ? 'ahead of' : 'behind'} that of ${server}`;
}
