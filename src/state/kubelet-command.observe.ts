import { basename } from 'node:path';
import type { Files } from '../host/files.ts';
import { type TextFile, type Word, expandCommandLine, parseUnit } from '../kubelet/command-line.ts';
import { type Flag, flagValue, parseFlags } from '../kubelet/flag.ts';
import { type Fields, compareText } from '../support/data.ts';
import { KUBELET_CONFIG, KUBELET_ENV_FILE, MOUNTS_DROP_IN } from '../support/paths.ts';
import { parseYamlFields } from '../support/yaml.ts';

/** Highest first: of two files with one name, systemd reads only the first. */
export const UNIT_FOLDERS = ['/etc', '/run', '/usr/local/lib', '/usr/lib', '/lib'].map(
  (base) => `${base}/systemd/system`,
);

/** The kubelet's unit and its drop-ins in the order in which they apply, as they will be once `planned` is written. */
export async function readKubeletUnit(files: Files, planned: TextFile[] = []): Promise<TextFile[]> {
  const candidates = UNIT_FOLDERS.map((folder) => `${folder}/kubelet.service`);
  const units = await readAll(files, planned, candidates);
  const dropIns = new Map<string, string>();
  for (const folder of UNIT_FOLDERS.map((base) => `${base}/kubelet.service.d/`)) {
    const added = planned.filter(({ path }) => path.startsWith(folder)).map(({ path }) => basename(path));
    for (const name of [...(await files.list(folder)), ...added]) {
      if (/^[^.].*\.conf$/.test(name) && !dropIns.has(name)) dropIns.set(name, folder + name);
    }
  }
  const ordered = [...dropIns].sort(([a], [b]) => compareText(a, b)).map(([, path]) => path);
  return [...units.slice(0, 1), ...(await readAll(files, planned, ordered))];
}

export interface KubeletCommand {
  /** The program, then its arguments. */
  words: Word[];
  /** False where a shell script or systemd has the last word, so that the process may have other arguments. */
  isExact: boolean;
  /** The unit, drop-ins and environment files that it is made from. */
  sources: string[];
}

/** What systemd will start once `planned` is written. */
export async function readCommandLine(files: Files, planned: TextFile[]): Promise<KubeletCommand> {
  const parts = await readKubeletUnit(files, planned);
  const unit = parseUnit(parts);
  const environmentFiles = await readAll(files, planned, unit.environmentFiles);
  const sources = [...parts, ...environmentFiles].map(({ path }) => path).filter((path) => path !== MOUNTS_DROP_IN);
  const words = expandCommandLine(unit, environmentFiles);
  // Specifiers such as %H are for systemd to fill in.
  const isExact = !words.some(({ text, origin }) => /\.(service|conf)$/.test(origin) && text.includes('%'));
  return { words, isExact, sources };
}

/**
 * The settings of an installer's command: one that names a kubeconfig and a config, and reads no env file of kubeadm's.
 * There is no `config` where that is kubeadm's file.
 */
export async function readOwnSettings(
  files: Files,
  { words }: KubeletCommand,
): Promise<{ flags: Flag[]; config?: Fields } | undefined> {
  const flags = parseFlags(words.slice(1));
  const path = flagValue(flags, 'config');
  if (!path || !flagValue(flags, 'kubeconfig') || words.some(({ origin }) => origin === KUBELET_ENV_FILE))
    return undefined;
  const config = path === KUBELET_CONFIG ? undefined : parseYamlFields((await files.read(path)) ?? '');
  return { flags, ...(config && { config }) };
}

async function readAll(files: Files, planned: TextFile[], paths: string[]): Promise<TextFile[]> {
  const read = async (path: string): Promise<TextFile[]> => {
    // A file that only root may read is of no concern to a run without root.
    const content =
      planned.find((file) => file.path === path)?.content ?? (await files.read(path).catch(() => undefined));
    return content === undefined ? [] : [{ path, content }];
  };
  return (await Promise.all(paths.map(read))).flat();
}
