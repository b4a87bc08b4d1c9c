import { join } from 'node:path';
import type { Fleet } from './fleet.ts';
import { podPath } from '../kube/pod-objects.ts';
import type { StaticPod } from './pods/static.ts';
import type { Scope } from './task.ts';
import type { Files } from '../host/files.ts';
import { NodebootError } from '../support/errors.ts';
import type { Reporter } from '../support/reporter.ts';
import { sleep } from '../support/waiting.ts';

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

/** Reads again and again for as long as the scope lasts. While a manifest is broken, the pods stay as they were. */
export function pollStaticPods(
  read: () => Promise<StaticPod[]>,
  fleet: Fleet,
  periodMs: number,
  scope: Scope,
  reporter: Reporter,
): void {
  const poll = async (): Promise<never> => {
    for (;;) {
      await sleep(periodMs, scope.signal);
      try {
        fleet.setStaticPods(await read());
      } catch (error) {
        if (!(error instanceof NodebootError)) throw error;
        reporter.warn(`${error.message}. The static pods stay as they were.`);
      }
    }
  };
  poll().catch((error) => scope.fail(error));
}
