import { join } from 'node:path';
import type { Files } from '../host/files.ts';
import { podPath } from '../kube/pod-objects.ts';
import { NodebootError } from '../support/errors.ts';
import type { StaticPod } from './pods/static.ts';

/** The manifests in a folder, or in one file. As for a kubelet, names that begin with a dot are skipped. */
export async function readStaticPods(files: Files, path: string): Promise<StaticPod[]> {
  const type = (await files.stat(path))?.type;
  if (!type)
    throw new NodebootError('USAGE', `--static-pod-path: ${path} does not exist`, 'Name a folder of pod manifests.');
  const { parseStaticPod } = await import('./pods/static.ts');
  const names = type === 'folder' ? (await files.list(path)).filter((name) => !name.startsWith('.')) : [''];
  const found = new Map<string, { file: string; pod: StaticPod }>();
  for (const file of names.map((name) => join(path, name))) {
    const text = (await files.stat(file))?.type === 'file' ? await files.read(file) : undefined;
    if (text === undefined) continue;
    const pod = parseStaticPod(text, file);
    const identity = podPath(pod(''));
    const twin = found.get(identity);
    if (twin) {
      throw new NodebootError('CONFIG_INVALID', `${twin.file} and ${file} name the same pod`, 'Rename or remove one.');
    }
    found.set(identity, { file, pod });
  }
  return [...found.values()].map(({ pod }) => pod);
}
