import { basename } from 'node:path';
import type { DesiredFile } from '../engine/files.ts';
import type { Files } from '../host/files.ts';
import { findProgram } from '../host/find-program.ts';
import type { Host } from '../host/host.ts';
import type { ProcessInfo } from '../host/system.ts';
import { type TextFile, parseUnit } from '../kubelet/command-line.ts';
import { WRITTEN_BY_NODEBOOT, isWrittenByNodeboot } from '../kubelet/configuration.render.ts';
import { DAEMON_UNIT } from '../support/paths.ts';
import { renderDaemonUnit } from './daemon-unit.render.ts';
import { findUnit } from './detect/kubelet-unit.observe.ts';

export interface DaemonUnit {
  present: TextFile | undefined;
  /** The words that start nodeboot on that host. Undefined if the unit, once it is written, would start nothing. */
  command: string[] | undefined;
  /** Undefined where the unit is a package's or an administrator's. */
  file: (DesiredFile & TextFile) | undefined;
}

/** `own` is the command that started this nodeboot, if that means anything among these files. */
export async function findDaemonUnit(files: Files, own: string[] | undefined): Promise<DaemonUnit> {
  const present = await findUnit(files, 'nodeboot');
  const words = present ? parseUnit([present]).execStart.map(({ text }) => text) : [];
  const works = words.length > 0 && (await isInstalled(files, words));
  const installed = await findProgram(files, 'nodeboot');
  // The bundle needs the Node.js that runs it now, which systemd's PATH may lack.
  const command = works ? words.slice(0, -1) : installed && (own?.length ?? 1) === 1 ? [installed] : own;
  if (present && !isWrittenByNodeboot(present.content))
    return { present, command: works ? command : undefined, file: undefined };
  const content = WRITTEN_BY_NODEBOOT + renderDaemonUnit(command ?? ['/usr/bin/nodeboot']);
  return { present, command, file: { path: DAEMON_UNIT, content } };
}

export async function isInstalled(files: Files, words: string[]): Promise<boolean> {
  const found = await Promise.all(words.filter((word) => word.startsWith('/')).map((path) => files.stat(path)));
  return found.every(Boolean);
}

/** The supervisor, however it was started. Its children have a further word, such as `pass`. */
export async function findDaemon({ system }: Host): Promise<(ProcessInfo & { pid: number }) | undefined> {
  // Node.js names its main thread from version 24.
  for (const pid of await system.findProcesses(/^(node|MainThread$)/)) {
    const found = await system.process(pid);
    const at = found?.args.indexOf('daemon') ?? -1;
    if (!found || at < 1 || !basename(programOf(found)).startsWith('nodeboot')) continue;
    if (!found.args.slice(at + 1).some((word) => /^(pass|approve|catch-up|unit|stopped|network|groups)$/.test(word)))
      return { ...found, pid };
  }
  return undefined;
}

export const isScript = ({ args }: ProcessInfo): boolean => /^node(js)?$/.test(basename(args[0] ?? ''));

export function programOf(daemon: ProcessInfo): string {
  const { args, executable = '' } = daemon;
  if (isScript(daemon)) return args.slice(1).find((word) => !word.startsWith('-')) ?? '';
  return args[0]?.startsWith('/') ? args[0] : executable.replace(/ \(deleted\)$/, '');
}
