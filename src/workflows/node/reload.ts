import { isDeepStrictEqual } from 'node:util';
import { readCommandLine } from '../../detect/kubelet-unit.ts';
import type { Files } from '../../host/files.ts';
import type { Change } from '../../plan/changes.ts';
import { KUBELET_UNIT } from '../../support/paths.ts';
import type { JudgedNode } from './vet.ts';

/**
 * Splits the changes into those that the kubelet's start needs, and those that can follow it. A reload of systemd is
 * slow, and can wait when the units that it has loaded, such as kubeadm's packaged ones, give the same command line.
 */
export async function deferReload(
  target: Files,
  { service, files, commandLine }: JudgedNode,
  changes: Change[],
): Promise<[before: Change[], after: Change[]]> {
  const reloads = changes.filter(({ action }) => action === 'reload');
  if (reloads.length === 0 || !service?.exists || service.needsReload) return [changes, []];
  const others = files.filter((file) => 'content' in file).filter(({ path }) => !path.startsWith(KUBELET_UNIT));
  const [loaded, planned] = [(await readCommandLine(target, others)).words, commandLine].map((words) =>
    words.map(({ text }) => text),
  );
  return isDeepStrictEqual(loaded, planned)
    ? [changes.filter((change) => !reloads.includes(change)), reloads]
    : [changes, []];
}
