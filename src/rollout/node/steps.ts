// The two steps of a node's update, for each thing that a rollout can ask. Their code is loaded only then.
import type { Result, Run } from '../../engine/run.ts';
import { findRebootReason } from '../../node/reboot-required.observe.ts';
import type { Report } from '../node-labels.ts';
import type { Rollout } from '../record.ts';
import { disruptionOfTask } from '../task.ts';

/** Makes every check and download, and leaves the node running as it was. */
export async function prepareStep(run: Run, rollout: Rollout): Promise<Omit<Report, 'id'>> {
  const { task } = rollout;
  if (!task) return { state: 'prepared', ...(await (await import('./change-node.ts')).prepareNode(run, rollout)) };
  const { restart, reboot, containerdVersion, rotate } = task;
  if (rotate) await (await import('../rotation/node.apply.ts')).prepareRotation(run, rollout, rotate);
  if (reboot === 'if-required' && !(await findRebootReason(run.host))) return { state: 'current' };
  if (reboot) await (await import('./reboot.apply.ts')).checkReboot(run, rollout);
  if (restart) await (await import('./restart.ts')).checkRestart(run, rollout, restart);
  if (containerdVersion) await (await import('./containerd.ts')).downloadContainerd(run, rollout, containerdVersion);
  return { state: 'prepared', ...disruptionOfTask(task) };
}

export async function applyStep(run: Run, rollout: Rollout): Promise<Result & { note?: string }> {
  const { restart, reboot, containerdVersion, rotate } = rollout.task ?? {};
  if (rotate) return (await import('../rotation/node.apply.ts')).takeStep(run, rollout, rotate);
  if (reboot) return (await import('./reboot.apply.ts')).reboot(run, rollout);
  if (restart) return (await import('./restart.ts')).restart(run, rollout, restart);
  if (containerdVersion) return (await import('./containerd.ts')).replaceContainerd(run, rollout, containerdVersion);
  return (await import('./change-node.ts')).changeNode(run, rollout);
}
