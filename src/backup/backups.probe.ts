import { type Observation, type Probing, failing, healthy, warning } from '../health/probe.ts';
import { formatSpan } from '../support/duration.ts';
import { findMountFault } from './mount.observe.ts';
import { intervalOf, readLatest } from './schedule.observe.ts';

export async function probeBackups({ host, subject: { state } }: Probing): Promise<Observation[]> {
  const schedule = state?.inputs.NodebootConfiguration?.daemon?.backup;
  if (!schedule) return [];
  const fault = await findMountFault(host.target, schedule.folder ?? '');
  if (fault) return [failing(fault.message, fault.hint)];
  const { sound, doubtful } = await readLatest(host.target, schedule, state.nodeName);
  const [newest] = doubtful;
  if (newest) {
    const hint = "Once that is over, the daemon takes a sound one: see 'systemctl status nodeboot'.";
    return [failing(`The newest backup, ${newest.path}, is doubtful. ${newest.index.doubts?.join('. ')}`, hint)];
  }
  const hint = "The daemon takes them: see 'systemctl status nodeboot'.";
  if (!sound) return [warning(`${schedule.folder} holds no backup of this node and cluster`, hint)];
  const observed = `The newest backup in ${schedule.folder} is ${formatSpan(Date.now() - sound.time)} old`;
  return [Date.now() - sound.time > 2 * intervalOf(schedule) ? warning(observed, hint) : healthy(observed)];
}
