import { basename } from 'node:path';
import type { Files } from '../../host/files.ts';
import { type TextFile, type Word, expandCommandLine, parseUnit } from '../../kubelet/command-line.ts';
import { compareText } from '../../support/data.ts';
import { MOUNTS_DROP_IN } from '../../support/paths.ts';

/** Highest first: of two files with one name, systemd reads only the first. */
const UNIT_FOLDERS = ['/etc', '/run', '/usr/local/lib', '/usr/lib', '/lib'].map((base) => `${base}/systemd/system`);

/** A service's unit as the next boot finds it. A masked one is empty. */
export async function findUnit(files: Files, name: string): Promise<TextFile | undefined> {
  for (const folder of UNIT_FOLDERS.filter((path) => !path.startsWith('/run/'))) {
    const path = `${folder}/${name}.service`;
    const content = (await files.readLink(path)) === '/dev/null' ? '' : await files.read(path);
    if (content !== undefined) return { path, content };
  }
  return undefined;
}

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

async function readAll(files: Files, planned: TextFile[], paths: string[]): Promise<TextFile[]> {
  const read = async (path: string): Promise<TextFile[]> => {
    // A file that only root may read is of no concern to a run without root.
    const content =
      planned.find((file) => file.path === path)?.content ?? (await files.read(path).catch(() => undefined));
    return content === undefined ? [] : [{ path, content }];
  };
  return (await Promise.all(paths.map(read))).flat();
}
