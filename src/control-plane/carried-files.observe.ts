// What a control plane writes so that it has the cluster's files.
import { basename, dirname, relative } from 'node:path';
import type { SealedSet } from '../cluster/file-sets.ts';
import { nodeDocumentOf } from '../config/node-spec.ts';
import type { FileResource } from '../engine/kinds/file.kind.ts';
import type { Run } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import type { Api } from '../kube/api.ts';
import { type CarriedFile, findRefusal } from '../manifests/carried-files.ts';
import { hasOwnKeys } from '../manifests/encryption-keys.ts';
import type { ObservedNode } from '../node/inputs.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { fileResource } from '../registry/kinds.ts';
import { type CarriedFiles, readCarriedFiles } from '../state/carried-files.ts';
import { stateText } from '../state/state.ts';
import { checksumOf } from '../support/checksum.ts';
import { NodebootError } from '../support/errors.ts';
import { CARRIED_FILES_FILE, KUBERNETES_FOLDER, isWithin } from '../support/paths.ts';
import { retry } from '../support/waiting.ts';

/** The set that a control plane is to have, and the way to it. */
export interface WantedFiles {
  id: string;
  /** Files that were edited here are replaced, though this control plane has had that set. */
  replacesEdits?: boolean;
  isResumed?: boolean;
  isJoining?: boolean;
  connect(): Promise<Api>;
  /** In place of the cluster's Secret. */
  set?: SealedSet;
  /** Reads sa.key, and the other files that a control plane has downloaded. */
  keys: Reader;
}

/** Without `wanted`, it keeps the set that it has, and only a file that is missing is written again. */
export async function observeCarriedFiles(
  run: Run,
  node: ObservedNode,
  certificatesDir: string,
  wanted?: WantedFiles,
): Promise<FileResource[]> {
  const { target } = run.host;
  const had = await readCarriedFiles(target);
  const earlier = (path: string): CarriedFiles['files'][number] | undefined =>
    had?.files.find((file) => file.path === path);
  const write = ({ path, content }: CarriedFile): FileResource => {
    const checksum = earlier(path) && checksumOf(earlier(path)!.content);
    return fileResource({ path, content, secret: true }, { checksum, needs: [CARRIED_FILES_FILE] }) as FileResource;
  };
  // An encryption config that was carried here has other keys since a rotation. Only new content replaces it.
  const writeAll = async (all: CarriedFile[]): Promise<FileResource[]> => {
    const isRotated = async ({ path, content }: CarriedFile): Promise<boolean> =>
      hasOwnKeys(await (wanted?.keys ?? target).read(path)) &&
      (wanted?.isJoining || [earlier(path)?.content, earlier(path)?.original].includes(content));
    const rotated = await Promise.all(all.map(isRotated));
    return all.filter((_, index) => !rotated[index]).map(write);
  };
  if (!wanted || wanted.id === (had?.id ?? '')) {
    const all = [...(had?.files ?? []), ...(wanted?.isResumed ? (had?.released ?? []) : [])];
    const isKept = await Promise.all(
      all.map(async ({ path }) => !wanted?.replacesEdits && !wanted?.isResumed && target.stat(path)),
    );
    return writeAll(all.filter((_, index) => !isKept[index]));
  }

  const contents = wanted.id ? await download(run, wanted, certificatesDir) : [];
  const files: CarriedFiles['files'] = [];
  for (const file of contents) {
    const refusal = findRefusal(file, certificatesDir) ?? (await findRefusalHere(target, file, node, certificatesDir));
    if (refusal) throw new NodebootError('CONFIG_INVALID', `${file.path} ${refusal}`, 'Give the file another place.');
    files.push({ ...file, original: earlier(file.path) ? earlier(file.path)!.original : await target.read(file.path) });
  }
  // A file without an original stays, since a component may still need it.
  const released = (had?.files ?? []).flatMap(({ path, original: content }) =>
    content === undefined || files.some((file) => file.path === path) ? [] : { path, content },
  );
  const content = stateText({ version: 1, id: wanted.id, files, released } satisfies CarriedFiles);
  const record = fileResource({ path: CARRIED_FILES_FILE, content, secret: true }, { hidden: true }) as FileResource;
  return [record, ...(await writeAll([...files, ...released]))];
}

async function download(run: Run, wanted: WantedFiles, certificatesDir: string): Promise<CarriedFile[]> {
  const { fetchSet, openSet } = await import('../cluster/file-sets.ts');
  const key = (await wanted.keys.read(`${certificatesDir}/sa.key`)) ?? '';
  return openSet(
    wanted.set ?? (await retry(run, async () => fetchSet(await wanted.connect(), wanted.id, run.signal))),
    key,
  );
}

/** What only the host knows: where its links lead, and which files its kubelet reads or runs. */
async function findRefusalHere(
  files: Files,
  file: CarriedFile,
  { command, kubelet, config }: ObservedNode,
  certificatesDir: string,
): Promise<string | undefined> {
  const root = await realPathOf(files, KUBERNETES_FOLDER);
  const real = await realPathOf(files, file.path);
  const refusal = findRefusal({ ...file, path: `${KUBERNETES_FOLDER}/${relative(root, real)}` }, certificatesDir);
  if (refusal) return `leads to ${real}, which ${real.startsWith(`${root}/`) ? refusal : `is not below ${root}`}`;
  if (((await files.stat(real))?.mode ?? 0) & 0o111) return 'is a program or a folder';
  const texts = [command.sources, command.words, kubelet.config, nodeDocumentOf(config).patches];
  for (const path of new Set(JSON.stringify(texts).match(/(?<=["=])\/[^"]+/g)))
    if (isWithin(real, await realPathOf(files, path)))
      return `would belong to the kubelet or the patches, which use ${path}`;
  return undefined;
}

/** Also for a path whose last parts do not exist yet. */
const realPathOf = async (files: Files, path: string): Promise<string> =>
  (await files.realPath(path)) ?? `${await realPathOf(files, dirname(path))}/${basename(path)}`.replace('//', '/');
