// A release is unpacked into a folder of its own, which only a repair changes. Links lead to the one in use, so a
// change of version is a change of links, which a journal can undo and a generation can keep without holding a binary.
import { relative } from 'node:path';
import type { Files } from '../host/files.ts';
import { CNI_PLUGINS_FOLDER } from '../support/paths.ts';
import type { Release, ReleaseId, Software } from './software.ts';

const STORE = '/opt/nodeboot';
// The pods of a network plugin mount that folder alone, and must be able to follow its links.
const CNI_STORE = `${CNI_PLUGINS_FOLDER}/.nodeboot`;

export const STORES = [STORE, CNI_STORE];

export const storeOf = (name: Software): string => (name === 'cni' ? CNI_STORE : STORE);

export const folderOf = ({ name, version }: ReleaseId): string => `${storeOf(name)}/${name}/${version}`;

/** Only root may enter it, and what is in it has yet to be verified. */
export const draftsOf = (store: string): string => `${store}/.drafts`;

export const draftOf = ({ name }: ReleaseId): string => `${draftsOf(storeOf(name))}/${name}`;

/** Where the images of a bundle wait for containerd. */
export const IMAGE_ARCHIVE = `${draftsOf(STORE)}/images.tar`;

/** Where the links go on a host whose /usr is read-only. Flatcar has it on the PATH. */
export const OPT_BIN = '/opt/bin';

/** The folders that may hold a software's links, the usual one first. */
export const linkFoldersOf = (name: Software): [string, ...string[]] =>
  name === 'cni' ? [CNI_PLUGINS_FOLDER] : [name === 'runc' ? '/usr/local/sbin' : '/usr/local/bin', OPT_BIN];

/** Where the link of the program that has the software's name may be. */
export const linksOf = (name: Software): string[] => linkFoldersOf(name).map((folder) => `${folder}/${name}`);

/** Relative, so that it also holds where the tree is mounted elsewhere. */
export async function linkTargetOf(files: Files, folder: string, release: Release, program: string): Promise<string> {
  const real = release.name === 'cni' ? folder : await realFolder(files, folder);
  return relative(real, `${folderOf(release)}/${program}`);
}

async function realFolder(files: Files, folder: string): Promise<string> {
  const cut = folder.lastIndexOf('/');
  return (await files.realPath(folder)) ?? (await realFolder(files, folder.slice(0, cut) || '/')) + folder.slice(cut);
}

/** The release that a link leads to, if it is one of nodeboot's. */
export function releaseOfLink(to: string | undefined): ReleaseId | undefined {
  const pattern = /(?:^|\/)\.?nodeboot\/(kubelet|kubectl|containerd|runc|cni)\/([^/]+)\/[^/]+$/;
  const [, name, version] = pattern.exec(to ?? '') ?? [];
  return version ? { name: name as Software, version } : undefined;
}

/** The same for a file or a resource, if that is a link. */
export const releaseOfFile = (file: object): ReleaseId | undefined =>
  'linkTo' in file ? releaseOfLink(String(file.linkTo)) : undefined;

const PROGRAMS: Partial<Record<Software, string[]>> = {
  containerd: ['containerd', 'containerd-shim-runc-v2', 'ctr'],
  cni: ['bridge', 'host-local', 'loopback', 'portmap'],
};

/** The programs that a release is known to have before it is downloaded. */
export const usualProgramsOf = (name: Software): string[] => PROGRAMS[name] ?? [name];
