import { isFileChange } from '../engine/files.ts';
import type { Change, FileChange } from '../engine/resource.ts';
import { parseKubeadmWritten } from '../kubelet/configuration.render.ts';
import type { State } from '../state/state.ts';
import { checksumOf } from '../support/checksum.ts';
import { KUBELET_CONFIG, REGISTRIES_FILE } from '../support/paths.ts';

/** The changes that undo someone else's edit, and not those that follow from a new config, a new fact or kubeadm's upgrade. */
export function findDrift(changes: Change[], { checksums = {}, files: listed }: State): Change[] {
  // The registries' files have no checksums, since they hold passwords. They change together with their record.
  const hasNewRegistries = changes.some(({ target }) => target === REGISTRIES_FILE);
  const isDrift = (change: FileChange): boolean => {
    if (hasNewRegistries && !listed.includes(change.target)) return false;
    if (change.action !== 'write') return true;
    const { target, before, content } = change;
    if (target === KUBELET_CONFIG && parseKubeadmWritten(before)) return false;
    return before === undefined || before === content || checksumOf(before) !== checksums[target];
  };
  const files = changes.filter(isFileChange);
  const drifted = files.filter(isDrift);
  return drifted.length === files.length ? changes : drifted;
}
