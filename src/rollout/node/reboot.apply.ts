// A node's part in `rollout reboot`, up to the shutdown. A reconcile after the boot reports the outcome.
import type { Result, Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { runUnfinished } from '../../engine/unfinished.ts';
import { whileLocked } from '../../etcd/disruption-lock.ts';
import { requireQuorumWithoutOwn } from '../../etcd/quorum.observe.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { requireInitSystem } from '../../host/init-system.ts';
import { stopControlPlane } from '../../pods/stop-control-plane.apply.ts';
import { NodebootError } from '../../support/errors.ts';
import { fail } from '../../support/findings.ts';
import { DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import { TimedOut, timedOut, untilAborted } from '../../support/waiting.ts';
import type { Rollout } from '../record.ts';
import { rebootHolder } from '../task.ts';
import { withTaskSession } from './task-session.ts';

/** Whether this node can go down now, and would come back. */
export const checkReboot = (run: Run, rollout: Rollout): Promise<Result> =>
  withTaskSession(run, rollout, async (session) => {
    const initSystem = await requireInitSystem(session.host);
    const findings = [];
    for (const name of ['kubelet', 'nodeboot']) {
      const hint = initSystem.kind === 'systemd' ? `systemctl enable ${name}` : `rc-update add ${name}`;
      if (!(await initSystem.status(name)).enabled)
        findings.push(fail('Reboot', `The service ${name} would not start at boot`, `Run '${hint}' there.`));
    }
    enforce(ignoreFailures(findings, rollout.pace.ignoredChecks), session.reporter);
    await requireQuorumWithoutOwn(session);
  });

/** It never resolves: the shutdown interrupts it, and a host that stays up has failed. */
export const reboot = (run: Run, rollout: Rollout): Promise<Result> =>
  withTaskSession(run, rollout, (session, subject) => {
    const unfinished = session.unfinished();
    if (unfinished) throw runUnfinished(unfinished);
    const perform = (): Promise<never> => shutDown(session, subject);
    const disruption = { stopsEtcd: true, isRepair: false, holder: rebootHolder(subject.nodeName ?? ''), keeps: true };
    return subject.role === 'control-plane' ? whileLocked(session, disruption, perform) : perform();
  });

async function shutDown(session: Session, { role, criSocket = DEFAULT_CRI_SOCKET }: Subject): Promise<never> {
  const { host, reporter, signal } = session;
  const initSystem = await requireInitSystem(host);
  let isAsked = false;
  try {
    if (role === 'control-plane') await stopControlPlane(session, criSocket);
    signal.throwIfAborted();
    reporter.step('Rebooting');
    await initSystem.reboot();
    isAsked = true;
    return await untilAborted(new Promise<never>(() => {}), signal);
  } catch (error) {
    const staysUp = !isAsked || timedOut(signal);
    if (staysUp && !(await initSystem.status('kubelet')).active) await initSystem.restart('kubelet');
    if (!(error instanceof TimedOut)) throw error;
    const hint = "See 'systemctl list-jobs' and 'systemd-inhibit --list' there.";
    throw new NodebootError('CHANGES_KEPT', 'The host was told to reboot, and has not', hint);
  }
}
