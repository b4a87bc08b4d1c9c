import { intervalOf, lastBackupAt } from '../backup/schedule.ts';
import { formatSpan } from '../support/duration.ts';
import { type Observation, type Probing, healthy, warning } from './probe.ts';

export async function probeBackups({ host, subject: { state, role } }: Probing): Promise<Observation[]> {
  const schedule = state?.inputs.NodebootConfiguration?.daemon?.backup;
  if (!schedule || role !== 'control-plane') return [];
  const time = await lastBackupAt(host.target, schedule, state.nodeName);
  const hint = "The daemon takes them: see 'systemctl status nodeboot'.";
  if (time === undefined) return [warning(`${schedule.folder} holds no backup of this node`, hint)];
  const observed = `The newest backup in ${schedule.folder} is ${formatSpan(Date.now() - time)} old`;
  return [Date.now() - time > 2 * intervalOf(schedule) ? warning(observed, hint) : healthy(observed)];
}
