// Node.js has no chroot(), so --rootfs is a pair of adapters that see what a process would after one.
import type { Exec } from './exec.ts';
import { type Files, createFiles } from './files.ts';
import { findProgram } from './find-program.ts';

/** The files and programs of the host whose root is mounted at `rootfs`. */
export function adaptersAt(rootfs: string, outside: Exec): { files: Files; exec: Exec } {
  const below = createFiles(rootfs);
  const exec: Exec = {
    ...outside,
    run: (program, args, options) => outside.run('chroot', [rootfs, program, ...args], { ...options, cwd: '/' }),
    which: (program) => findProgram(below, program),
  };
  // The kernel gives these paths from the root of whoever reads them.
  const read: Files['read'] = async (path) =>
    path === '/proc/self/mountinfo' ? (await exec.run('cat', [path])).stdout : below.read(path);
  return { exec, files: { ...below, root: '/', read } };
}
