import type { Files } from '../../host/files.ts';
import { parseKubeadmWritten } from '../../kubelet/configuration.ts';
import { type Change, type FileChange, isFileChange } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import { KUBELET_CONFIG, STATE_FOLDER } from '../../support/paths.ts';
import { type State, checksumOf } from '../state.ts';

const REPLACED_FOLDER = `${STATE_FOLDER}/replaced`;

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

/** Keeps what a repair is about to replace. Only the latest is kept, since another tool may write it back for ever. */
export const keepReplaced = (target: Files, drift: Change[]): Promise<FileChange[]> =>
  diffFiles(
    target,
    drift.flatMap((change) =>
      change.action === 'write' && change.before !== undefined && change.before !== change.content
        ? [{ path: REPLACED_FOLDER + change.target, content: change.before, secret: true }]
        : [],
    ),
  );
