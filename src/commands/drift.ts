// What `status` and the daemon make of a comparison.
import { isFileChange } from '../engine/files.ts';
import type { Change, FileChange, Resource } from '../engine/resource.ts';
import { parseKubeadmWritten } from '../kubelet/configuration.ts';
import type { ObservedNode } from '../render/inputs.ts';
import type { Result, Run } from '../run/run.ts';
import type { State } from '../state/state.ts';
import { checksumOf } from '../support/checksum.ts';
import { KUBELET_CONFIG } from '../support/paths.ts';

/** The resources of a node's control plane, if it has one. Their code is loaded only then. */
export const controlPlaneOf = async (run: Run, node: ObservedNode): Promise<Resource[]> =>
  node.role === 'control-plane' ? (await import('../observe/control-plane.ts')).storedControlPlane(run, node) : [];

export function reportDrift(report: { drift: Result['changes']; problems: string[] }, changes: Change[]): void {
  if (changes.length === 0) return;
  report.drift.push(...changes.map(({ action, target }) => ({ action, target })));
  report.problems.push(
    `Drift: ${changes.map(({ action, target }) => `${action} ${target}`).join(', ')}`,
    ...new Set(changes.flatMap(({ refusal, manual }) => refusal?.message ?? manual ?? [])),
  );
}

/** The changes that undo someone else's work. The others follow from a new config, a new fact, or kubeadm's upgrade. */
export function findDrift(changes: Change[], { checksums = {} }: State): Change[] {
  const isDrift = (change: FileChange): boolean => {
    if (change.action !== 'write') return true;
    const { target, before, content } = change;
    if (target === KUBELET_CONFIG && parseKubeadmWritten(before)) return false;
    return before === undefined || before === content || checksumOf(before) !== checksums[target];
  };
  const files = changes.filter(isFileChange);
  const drifted = files.filter(isDrift);
  return drifted.length === files.length ? changes : drifted;
}
