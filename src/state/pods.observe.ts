import type { Files } from '../host/files.ts';
import { COMPONENTS, type Component, manifestPath } from '../manifests/static-pod.render.ts';
import type { Fields } from '../support/data.ts';
import { parseYamlFields } from '../support/yaml.ts';

export type Pods = Partial<Record<Component, Fields>>;

export const readPod = async (files: Pick<Files, 'read'>, name: string): Promise<Fields | undefined> =>
  parseYamlFields((await files.read(manifestPath(name))) ?? '');

/** The control plane's manifests that are on the host, whoever wrote them. */
export async function readPods(files: Files): Promise<Pods> {
  const entries = await Promise.all(COMPONENTS.map(async (name) => [name, await readPod(files, name)] as const));
  return Object.fromEntries(entries.filter(([, pod]) => pod));
}
