import { type Finding, fail, pass } from '../support/findings.ts';
import { KUBELET_FOLDER, KUBERNETES_FOLDER, STATE_FOLDER } from '../support/paths.ts';
import type { CheckContext } from './preflight.ts';

const CHECK = 'Disk';

export async function checkDisk({ host }: CheckContext): Promise<Finding[]> {
  const folders = [KUBELET_FOLDER, KUBERNETES_FOLDER, STATE_FOLDER];
  const states = await Promise.all(folders.map((folder) => host.files.diskState(folder)));
  const findings = folders.flatMap((folder, index) => {
    if (states[index] === 'full')
      return [fail(CHECK, `The disk that holds ${folder} is full`, 'Free some space there.')];
    if (states[index] !== 'read-only') return [];
    return [fail(CHECK, `${folder} is on a read-only file system`, 'Mount it read-write.')];
  });
  return findings.length > 0 ? findings : [pass(CHECK, "The node's folders can be written")];
}
