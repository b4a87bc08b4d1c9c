// The files that a control plane cannot be made again without.
import { isUtf8 } from 'node:buffer';
import { dirname, resolve } from 'node:path';
import type { Run } from '../engine/run.ts';
import { filesBelow } from '../host/files-below.ts';
import type { HostMount } from '../manifests/cluster.ts';
import { hostPathOf, isOutputFlag, mountsOfPod } from '../manifests/mounts.ts';
import { CREDENTIAL_NAMES, certificatePath, credentialEntry } from '../manifests/pki-plan.ts';
import { wordsOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { readPatchCopies } from '../state/patches.ts';
import { type Fields, isFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { KUBELET_KUBECONFIG, MANIFESTS_FOLDER } from '../support/paths.ts';
import { formatSize } from '../support/text.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { type FileWithContent, MAX_FILES, MAX_FILES_BYTES, MAX_FILE_BYTES } from './format.ts';

// These paths belong to the running system, or to this node alone.
const NOT_KEPT = new RegExp(
  `^/(proc|sys|dev|run|var/run|var/log|var/lib/kubelet/pki)/|^/etc/(hosts|localtime|resolv.conf)$|^${KUBELET_KUBECONFIG}$`,
);

export async function collectFiles(run: Run, certificatesDir: string, patchesDir?: string): Promise<FileWithContent[]> {
  const { target } = run.host;
  const found = new Map<string, FileWithContent>();
  let bytes = 0;
  const add = async (path: string, goesWithData = false): Promise<FileWithContent | undefined> => {
    const info = NOT_KEPT.test(path) ? undefined : await target.stat(path);
    if (info?.type !== 'file' || found.has(path)) return found.get(path);
    const data = (await target.readBytes(path, MAX_FILE_BYTES + 1)) ?? Buffer.alloc(0);
    if (data.length > MAX_FILE_BYTES || !isUtf8(data))
      return void run.reporter.warn(
        `${path} is not in the backup, which holds only text of up to ${formatSize(MAX_FILE_BYTES)}. Keep a copy of it.`,
        'BACKUP_INCOMPLETE',
      );
    if ((bytes += data.length) > MAX_FILES_BYTES || found.size >= MAX_FILES) {
      const message = `With ${path}, the files to back up are more than ${MAX_FILES} or ${formatSize(MAX_FILES_BYTES)}`;
      throw new NodebootError(
        'FILE_ERROR',
        message,
        `Move what is not needed out of ${certificatesDir} and ${MANIFESTS_FOLDER}.`,
      );
    }
    return found.set(path, { path, mode: info.mode & 0o777, goesWithData, content: data.toString() }).get(path);
  };

  const kubeconfigs = CREDENTIAL_NAMES.filter((name) => !credentialEntry(name).file);
  for (const name of kubeconfigs) await add(certificatePath(name, certificatesDir));
  for (const path of await filesBelow(target, certificatesDir)) await add(path);
  const patches = patchesDir ? await filesBelow(target, patchesDir) : [];
  for (const path of patches) await add(path, true);
  for (const [path, content] of patchesDir && patches.length === 0 ? await readPatchCopies(target, patchesDir) : [])
    found.set(path, { path, mode: 0o600, goesWithData: true, content });
  const own = kubeconfigs.map((name) => certificatePath(name, certificatesDir));
  for (const name of (await target.list(MANIFESTS_FOLDER)).filter((item) => !item.startsWith('.'))) {
    const isComponent = COMPONENTS.map(manifestPath).includes(`${MANIFESTS_FOLDER}/${name}`);
    const pod = parseYamlFields((await add(`${MANIFESTS_FOLDER}/${name}`, isComponent))?.content ?? '');
    if (!pod) continue;
    const mounts = mountsOfPod(pod);
    const { inputs, outputs } = pathsInFlags(pod);
    // A restore keeps the host's own certificates and keys, which may be newer.
    for (const file of await addReferenced(mounts, inputs, add))
      file.goesWithData ||= isComponent && !file.content.includes('-----BEGIN') && !own.includes(file.path);
    const mounted = mounts.flatMap(({ mountPath }) => (outputs.includes(mountPath) ? [] : mountPath));
    await addReferenced(mounts, mounted, add);
  }
  return [...found.values()];
}

function pathsInFlags(pod: Fields): Record<'inputs' | 'outputs', string[]> {
  const flags = wordsOfPod(pod).map((word, index, words) => {
    const [, name = '', value = ''] = /^--([^=]+)=(.*)$/s.exec(word) ?? ['', words[index - 1]?.slice(2), word];
    return { isOutput: isOutputFlag(name), paths: value.split(/[,:]/).filter((part) => part.startsWith('/')) };
  });
  const pathsOf = (wanted: boolean): string[] =>
    flags.flatMap(({ isOutput, paths }) => (isOutput === wanted ? paths : []));
  return { inputs: pathsOf(false), outputs: pathsOf(true) };
}

/** The files at these paths of a pod, and those that they name in turn, as an admission config does. */
async function addReferenced(
  mounts: HostMount[],
  first: string[],
  add: (path: string) => Promise<FileWithContent | undefined>,
): Promise<FileWithContent[]> {
  const paths = new Set(first);
  const files: FileWithContent[] = [];
  // The loop also visits the paths that it adds.
  for (const inside of paths) {
    const path = hostPathOf(mounts, resolve(inside));
    const file = path && (await add(path));
    if (!file) continue;
    files.push(file);
    const values = file.content.startsWith('-----BEGIN') ? [] : textsIn(parseYamlFields(file.content));
    for (const value of values.filter((text) => /^[\w@+=,./-]{1,255}$/.test(text)))
      paths.add(resolve(dirname(inside), value));
  }
  return files;
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return Array.isArray(value) || isFields(value) ? Object.values(value).flatMap(textsIn) : [];
}
