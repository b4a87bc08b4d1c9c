// What has become of the releases in the store. People and network plugins copy programs over the links, which writes
// into the store. The recorded sizes reveal that cheaply, also in a machine image that has lost its files' times.
import { dirname } from 'node:path';
import type { Files } from '../host/files.ts';
import { digString, isFields, parseJson } from '../support/data.ts';
import type { ReleaseId, Software } from './software.ts';
import { OPT_BIN, folderOf, linkFoldersOf, releaseOfLink, storeOf } from './store.ts';

export const SIZES_FILE = '.sizes.json';

export interface Stored {
  programs: string[];
  /** None of its programs is gone or empty. */
  hasAllPrograms: boolean;
  /** The programs that somebody has written over, which are theirs. */
  replaced: string[];
}

export async function readStored(files: Files, release: ReleaseId): Promise<Stored> {
  const folder = folderOf(release);
  const sizes = parseJson((await files.read(`${folder}/${SIZES_FILE}`)) ?? '');
  const programs = Object.entries(isFields(sizes) ? sizes : {});
  const stored: Stored = {
    programs: programs.map(([name]) => name),
    hasAllPrograms: programs.length > 0,
    replaced: [],
  };
  for (const [name, recorded] of programs) {
    const found = await files.stat(`${folder}/${name}`);
    if (found && found.size === recorded) continue;
    if (found?.size) stored.replaced.push(name);
    else stored.hasAllPrograms = false;
  }
  return stored;
}

export const SOURCE_FILE = '.source.json';

/** Where a release was downloaded, for a rollout to get the next one there. Without a mirror, from upstream. */
export interface Source {
  mirror?: string;
}

export async function readSource(files: Files, release: ReleaseId): Promise<Source | undefined> {
  const source = parseJson((await files.read(`${folderOf(release)}/${SOURCE_FILE}`)) ?? '');
  return isFields(source) ? { mirror: digString(source, 'mirror') } : undefined;
}

export const isStored = async (files: Files, release: ReleaseId): Promise<boolean> =>
  (await readStored(files, release)).hasAllPrograms;

/** The paths of this software's replaced programs, in every version. */
export async function findReplaced(files: Files, name: Software): Promise<string[]> {
  const paths = (await files.list(`${storeOf(name)}/${name}`)).map(async (version) =>
    (await readStored(files, { name, version })).replaced.map((program) => `${folderOf({ name, version })}/${program}`),
  );
  return (await Promise.all(paths)).flat();
}

/** The links that nodeboot has made for this software and that still lead to its programs, each with its version. */
export async function readOwnLinks(files: Files, name: Software): Promise<{ path: string; version: string }[]> {
  const replaced = await findReplaced(files, name);
  const links = linkFoldersOf(name).map(async (folder) => {
    // Hidden entries are a journal's backups.
    const entries = (await files.list(folder)).filter((entry) => !entry.startsWith('.'));
    const found = entries.map(async (entry) => {
      const release = releaseOfLink(await files.readLink(`${folder}/${entry}`));
      const isOwn = release?.name === name && !replaced.includes(`${folderOf(release)}/${entry}`);
      return isOwn ? [{ path: `${folder}/${entry}`, version: release.version }] : [];
    });
    return (await Promise.all(found)).flat();
  });
  return (await Promise.all(links)).flat();
}

/** Links stay in the folder that they were first made in, since units name them. */
export async function findLinkFolder(files: Files, name: Software): Promise<string> {
  const [own] = await readOwnLinks(files, name);
  if (own) return dirname(own.path);
  const [usual] = linkFoldersOf(name);
  return name !== 'cni' && (await files.diskState(usual)) === 'read-only' ? OPT_BIN : usual;
}
