// The programs that containerd starts for each pod.
import { dirname } from 'node:path';
import { type Probing, ask, askForReply } from '../health/probe.ts';
import type { RuntimeStatus } from '../host/cri/cri.ts';
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import type { ProcessInfo } from '../host/system.ts';
import { withRuntime } from './connection.ts';
import { type ContainerdSettings, findContainerdProcess, parseSettings } from './containerd.observe.ts';
import { socketOf } from './runtime.probe.ts';

export interface RunningContainerd {
  settings: ContainerdSettings;
  network: RuntimeStatus['network'];
  process: (ProcessInfo & { pid: number }) | undefined;
  /** Where it looks for a program. None if that is not known. */
  path: string[];
}

/** Asks once for all probes. Undefined for another runtime, or one that does not answer. */
export const askContainerd = (probing: Probing): Promise<RunningContainerd | undefined> =>
  probing.keep('containerd', async () => (await ask(probing, readContainerd, 0.9)).value);

async function readContainerd(probing: Probing): Promise<RunningContainerd | undefined> {
  const { host } = probing;
  const [status, process] = await Promise.all([
    withRuntime(probing, socketOf(probing), (cri) => cri.status()),
    findContainerdProcess(host),
  ]);
  const settings = parseSettings(status.config);
  return (
    settings && { settings, network: status.network, process, path: process ? await pathOf(host, process.pid) : [] }
  );
}

async function pathOf({ files }: Host, pid: number): Promise<string[]> {
  const variables = (await files.read(`/proc/${pid}/environ`).catch(() => undefined))?.split('\0');
  const path = variables?.find((variable) => variable.startsWith('PATH='))?.slice('PATH='.length);
  return path?.split(':').filter((folder) => folder.startsWith('/')) ?? [];
}

/** The places where containerd would find a program. It also takes a shim that lies beside it. */
export function placesOf({ path, process }: RunningContainerd, program: string): string[] {
  if (program.startsWith('/')) return [program];
  const beside = program.startsWith('containerd-shim') && path.length > 0 && process?.executable;
  return [...new Set([...path, ...(beside ? [dirname(beside)] : [])])].map((folder) => `${folder}/${program}`);
}

/** The first that is executable, or else the first that is there. */
export async function findAmong(files: Files, paths: string[]): Promise<string | undefined> {
  const found = await Promise.all(paths.map((path) => files.stat(path)));
  const executable = paths.find((_, index) => found[index]?.type === 'file' && found[index].mode & 0o111);
  return executable ?? paths.find((_, index) => found[index]);
}

export interface Trial {
  output?: string;
  /** Why it did not answer. */
  fault?: string;
}

const START_ERRORS: Record<string, string> = {
  EACCES: 'it is not executable, or its file system is mounted noexec',
  ENOENT: 'its interpreter or dynamic loader is missing',
};

/** Asks a program for its version, which changes nothing. */
export async function tryProgram(
  probing: Probing,
  path: string,
  args: string[],
  env?: Record<string, string>,
): Promise<Trial> {
  const { value: result } = await askForReply(probing, ({ host, signal }) =>
    host.exec.run(path, args, { env, input: '{}', signal }),
  );
  if (!result) return { fault: 'it hangs' };
  const { exitCode, stdout, stderr, startError } = result;
  if (startError) return { fault: START_ERRORS[startError] ?? `it cannot be started: ${startError}` };
  if (exitCode === 0 && stdout.trim()) return { output: stdout };
  const line = (stderr.trim() || stdout.trim()).split('\n')[0];
  return { fault: line || `it prints nothing, and exits with code ${exitCode}` };
}
