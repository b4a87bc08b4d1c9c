import { resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { createExec } from '../host/exec.ts';
import { type Files, createFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import type { InitSystem } from '../host/init-system.ts';
import { createOpenRc } from '../host/openrc.ts';
import { createSystemInfo } from '../host/system.ts';
import { createSystemd } from '../host/systemd.ts';
import { type Reporter, silentReporter } from '../support/reporter.ts';
import { networkAdapters } from '../run/network.ts';
import type { Context } from '../run/run.ts';

export interface ContextOptions {
  /** Write below this folder, as --root does. */
  root?: string;
  env?: Record<string, string | undefined>;
  reporter?: Reporter;
  signal?: AbortSignal;
}

/** A context of real adapters. */
export function createContext(options: ContextOptions = {}): Context {
  const { root = '/', env = process.env, reporter = silentReporter, signal } = options;
  const host = createHost(resolve(root), env);
  return { host, ...networkAdapters(env, () => readSystemCas(host.files, env)), env, reporter, signal };
}

function createHost(root: string, env: Context['env']): Host {
  const exec = createExec(env);
  const files = createFiles();
  const system = createSystemInfo(files);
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
    cri: async (endpoint) => (await setImmediate().then(() => import('../host/cri/grpc.ts'))).connectCri(endpoint),
  };
}

const CA_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

// Node.js trusts its own list, and would miss a company's CA that the host has been given.
async function readSystemCas(files: Files, env: Context['env']): Promise<string | undefined> {
  const paths = [...(env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : CA_BUNDLES), env.NODE_EXTRA_CA_CERTS || []].flat();
  const bundles = await Promise.all(paths.map((path) => files.read(path)));
  return [...new Set(bundles)].join('\n').trim() || undefined;
}
