import { type Observation, type Probing, warning } from '../../health/probe.ts';
import { findRebootReason } from '../reboot-required.observe.ts';

/** Reports only when a reboot is required. */
export async function probeReboot({ host }: Probing): Promise<Observation[]> {
  const reason = await findRebootReason(host);
  const hint = "'nodeboot rollout reboot --if-required' drains and reboots such nodes in turn.";
  return reason ? [warning(`This host needs a reboot: ${reason}`, hint)] : [];
}
