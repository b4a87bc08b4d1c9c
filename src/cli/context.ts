import { realpathSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Context } from '../engine/run.ts';
import { createExec } from '../host/exec.ts';
import { createFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import type { InitSystem } from '../host/init-system.ts';
import { createOpenRc } from '../host/openrc.ts';
import { adaptersAt } from '../host/rootfs.ts';
import { createSystemInfo } from '../host/system.ts';
import { createSystemd } from '../host/systemd.ts';
import { readSystemCas } from '../net/system-cas.ts';
import { type Reporter, silentReporter } from '../support/reporter.ts';
import { networkAdapters } from './network.ts';

export interface ContextOptions {
  /** Write below this folder, as --root does. */
  root?: string;
  /** Act on the host whose root is mounted at this folder, as --rootfs does. */
  rootfs?: string;
  env?: Record<string, string | undefined>;
  reporter?: Reporter;
  signal?: AbortSignal;
}

/** A context of real adapters. */
export function createContext(options: ContextOptions = {}): Context {
  const { root = '/', rootfs, env = process.env, reporter = silentReporter, signal } = options;
  const host = createHost(resolve(root), rootfs && realpathSync(rootfs), env);
  return { host, ...networkAdapters(env, () => readSystemCas(host.files, env)), env, reporter, signal, stdio: process };
}

function createHost(root: string, rootfs: string | undefined, env: Context['env']): Host {
  const own = { exec: createExec(env), files: createFiles() };
  const { exec, files } = rootfs && rootfs !== '/' ? adaptersAt(rootfs, own.exec) : own;
  const system = createSystemInfo(files, own.files);
  const systemd = createSystemd(exec);
  // An installed systemctl proves nothing: a chroot and a container have one too. These appear when the system boots.
  const findInitSystem = async (): Promise<InitSystem | undefined> => {
    if (await files.stat('/run/systemd/system')) return systemd;
    return (await files.stat('/run/openrc/softlevel')) ? createOpenRc(exec, files, system) : undefined;
  };
  return {
    exec,
    files,
    target: root === '/' ? files : createFiles(root),
    system,
    initSystem: findInitSystem,
    // gRPC is slow to load, so any program that is about to be started goes first, and works meanwhile.
    async cri(endpoint) {
      const { connectCri } = await setImmediate().then(() => import('../host/cri/grpc.ts'));
      const path = endpoint.replace(/^unix:\/\//, '');
      return connectCri(rootfs ? join(rootfs, (await files.realPath(path)) ?? path) : endpoint);
    },
  };
}
