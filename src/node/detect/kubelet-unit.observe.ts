import type { Files } from '../../host/files.ts';
import type { TextFile } from '../../kubelet/command-line.ts';
import { UNIT_FOLDERS } from '../../state/kubelet-command.observe.ts';

/** A service's unit as the next boot finds it. A masked one is empty. */
export async function findUnit(files: Files, name: string): Promise<TextFile | undefined> {
  for (const folder of UNIT_FOLDERS.filter((path) => !path.startsWith('/run/'))) {
    const path = `${folder}/${name}.service`;
    const content = (await files.readLink(path)) === '/dev/null' ? '' : await files.read(path);
    if (content !== undefined) return { path, content };
  }
  return undefined;
}
