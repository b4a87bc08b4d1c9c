import type { Kind, Resource } from '../../engine/resource.ts';
import { ownEtcd } from '../../etcd/client.ts';
import { freeSpace } from '../../etcd/defrag.ts';
import { disarm } from '../../etcd/maintenance.apply.ts';
import { hasAlarm, requireLeader } from '../../etcd/maintenance.observe.ts';
import { gainsAny } from '../../etcd/space.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import { hasCode } from '../../support/errors.ts';
import { silentReporter } from '../../support/reporter.ts';
import { retry } from '../../support/waiting.ts';
import { checkNotCorrupt } from './checks.observe.ts';

/** A restored etcd has no alarm. Its data holds those that the cluster had, and it would refuse writes as that did. */
export interface EtcdAlarms extends Resource {
  ignoredChecks: string[];
}

export const kind: Kind<EtcdAlarms> = {
  scope: 'host',
  async verify({ ignoredChecks }, step) {
    const member = await ownEtcd(step);
    const status = await retry({ ...step, reporter: silentReporter }, () => requireLeader(member, step.signal), 100);
    enforce(ignoreFailures(checkNotCorrupt(status.alarms), ignoredChecks), step.reporter);
    if (hasAlarm(status, 'CORRUPT')) await disarm(member, 'CORRUPT', step.signal);
    if (!hasAlarm(status, 'NOSPACE')) return;
    // An undo would take away the very cluster in which objects can be deleted.
    await freeSpace(step, { compacts: true, isWorthIt: gainsAny }).catch((error: unknown) => {
      if (!hasCode(error, 'ETCD_FULL')) throw error;
      step.reporter.warn(`${error.message}. ${error.hint}`, 'MANUAL_STEP');
    });
  },
};
