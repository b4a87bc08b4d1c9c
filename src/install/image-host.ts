import { join } from 'node:path';
import { CriError } from '../host/cri/cri.ts';
import { findProgram } from '../host/find-program.ts';
import type { Host } from '../host/host.ts';

/** The image as a host: its own files and programs, and none of the builder's services. */
export async function imageHost(host: Host): Promise<Host> {
  const { target, exec } = host;
  // A chroot often has the builder's /run mounted in it, with the sockets of the builder's systemd and runtime.
  if (target.root === '/' && (await exec.run('systemd-detect-virt', ['--quiet', '--chroot'])).exitCode !== 0)
    return host;
  const outside = async (word: string): Promise<string> =>
    /^\/.*kubelet$/.test(word) ? join(target.root, (await target.realPath(word)) ?? word) : word;
  return {
    ...host,
    files: target,
    exec: {
      ...exec,
      which: (program) => findProgram(target, program),
      run: async (program, args, options) =>
        exec.run(await outside(program), await Promise.all(args.map(outside)), options),
    },
    initSystem: () => Promise.resolve(undefined),
    cri: () => Promise.reject(new CriError('failed', 'no runtime runs in an image')),
  };
}
