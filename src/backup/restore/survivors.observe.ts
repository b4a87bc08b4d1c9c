import { nameOf } from '../../etcd/members.ts';
import type { EtcdStatus } from '../../etcd/maintenance.observe.ts';
import type { Finding } from '../../support/findings.ts';
import type { AskedMember } from '../../etcd/members.observe.ts';
import { RESET_OTHER, checkNoneAlive } from './checks.observe.ts';

/** Of several members that have survived without a quorum, the one with the most writes is to become the cluster. */
export function checkSurvivors(own: EtcdStatus | undefined, others: AskedMember[]): Finding {
  const finding = checkNoneAlive(others);
  const indexOf = ({ status }: AskedMember): number => status?.appliedIndex ?? 0;
  const alive = others.filter(({ status }) => status).toSorted((a, b) => indexOf(b) - indexOf(a));
  const [best] = alive;
  if (!best || alive.some(({ status }) => status?.hasLeader)) return finding;
  const counts = [
    own ? `this member has applied ${own.appliedIndex} entries` : 'this member does not answer',
    ...alive.map((member) => `${nameOf(member)} has applied ${indexOf(member)}`),
  ].join(', ');
  const hint =
    own && own.appliedIndex >= indexOf(best)
      ? `This member has the newest data (${counts}). Run ${RESET_OTHER} on the others, then this command again.`
      : `Of the members that answer, ${nameOf(best)} has the newest data (${counts}). Do not reset it: run 'nodeboot restore --keep-data' there.`;
  return { ...finding, hint };
}
