import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import { MAX_CONFIG_BYTES, decodeText } from '../config/decode.ts';
import { invalidConfig } from '../config/problems.ts';
import { parseYamlDocuments } from '../config/yaml-documents.ts';
import type { Context, Run } from '../engine/run.ts';
import { filesBelow } from '../host/files-below.ts';
import { findAbsentMount } from '../host/mounts.observe.ts';
import { fieldOfFlag } from '../kubelet/fields.ts';
import type { Flag } from '../kubelet/flag.ts';
import { PATCH_TARGETS, type Patch, applyPatches, classifyPatch } from '../manifests/patches.ts';
import { readPatchCopies } from '../state/patches.ts';
import { type Fields, dig } from '../support/data.ts';
import type { NodeRequest } from './inputs.ts';

/** The patches in a folder and those below it, in the order of their names. */
export async function readPatches({ host: { files }, reporter }: Context, folder: string): Promise<Patch[]> {
  if ((await files.stat(folder))?.type !== 'folder') {
    const hint = 'Check --patches, or patches.directory in the config.';
    throw invalidConfig([`${folder}: no such folder of patches`], hint);
  }
  const patches: Patch[] = [];
  for (const file of await filesBelow(files, folder)) {
    const kind = classifyPatch(file);
    const bytes = kind && (await files.readBytes(file, MAX_CONFIG_BYTES + 1));
    const rule = `a patch is a .yaml or .json file whose name begins with one of ${PATCH_TARGETS.join(', ')}`;
    if (kind && bytes) patches.push(...parsePatches(file, decodeText(file, bytes)));
    else reporter.warn(`${file} is not used: ${rule}.`, 'INPUT_UNUSED');
  }
  return patches;
}

const parsePatches = (file: string, text: string): Patch[] =>
  parseYamlDocuments(file, text).map(({ typed }) => ({ ...classifyPatch(file)!, document: typed, text }));

/** A folder's patches, or the node's copy of them if the folder is gone. An empty folder counts only if this run names it. */
export async function readNodePatches(run: Run, { layers }: Config, folder: string): Promise<Patch[]> {
  const { files, target } = run.host;
  const isNamed = layers.some(({ keptIn, data }) => keptIn !== 'state' && dig(data, 'patches', 'directory'));
  const isMeant = isNamed && (await files.stat(folder)) && !(await findAbsentMount(files, folder));
  const copies = isMeant || (await files.list(folder)).length > 0 ? [] : await readPatchCopies(target, folder);
  if (copies.length === 0) return readPatches(run, folder);
  run.reporter.warn(`${folder} is gone or empty, so the node's copy of its patches is used.`, 'ASSUMED');
  return copies.flatMap(([file, text]) => parsePatches(file, text));
}

/** Patches a kubelet config, and says which of the patched fields a flag outranks. */
export const kubeletPatcher =
  ({ reporter }: Run, { patches }: NodeRequest) =>
  (config: Fields, flags: Flag[]): Fields => {
    const patched = applyPatches(config, 'kubeletconfiguration', patches);
    for (const { name, value } of flags.filter((flag) => flag.name !== 'feature-gates')) {
      const path = fieldOfFlag(name);
      const set = path && dig(patched, ...path);
      if (!path || set === value || isDeepStrictEqual(set, dig(config, ...path))) continue;
      reporter.warn(
        `A patch sets ${path.join('.')}, but the flag --${name}=${value} outranks it. Set it with --kubelet-arg.`,
        'SETTING_OUTRANKED',
      );
    }
    return patched;
  };
