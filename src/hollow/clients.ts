import type { Context } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import type { Api, Connect } from '../kube/api.ts';
import { withPlugins } from '../kube/plugin-client.ts';
import { readSystemCas } from '../net/system-cas.ts';
import { type Access, loadKubeconfig } from '../pki/kubeconfig.ts';
import { NodebootError } from '../support/errors.ts';
import { connectOverHttp2 } from './http2.ts';
import { metered } from './metered-api.ts';
import { Metrics } from './metrics.ts';

export interface HollowContext extends Context {
  connectHttp2: Connect;
}

/** Adds the real HTTP/2 adapter, which no other command should have to load. */
export const withHttp2 = (context: Context): HollowContext => ({
  ...context,
  connectHttp2: connectOverHttp2(context.env, () => readSystemCas(context.host.files, context.env)),
});

export interface Clients {
  /** For discovery and the certificate request, as in `join`. */
  bootstrap: Connect;
  /** For a client that lasts until the run ends. */
  longLived: Connect;
  /** Of both kinds. */
  metrics: Metrics;
  close(): void;
}

export function createClients({ connect, connectHttp2, host }: HollowContext): Clients {
  const metrics = new Metrics();
  const opened: Api[] = [];
  // The nodes are removed after the run's signal has aborted, and that takes credentials too.
  const closing = new AbortController();
  const connectLongLived = withPlugins(connectHttp2, host.exec, closing.signal);
  return {
    bootstrap: (access) => metered(connect(access), metrics),
    longLived(access) {
      const api = metered(connectLongLived(access), metrics);
      opened.push(api);
      return api;
    },
    metrics,
    close() {
      closing.abort();
      opened.forEach((api) => api.close());
    },
  };
}

export async function readAccess(files: Files, path: string): Promise<Access> {
  const hint =
    'Give a kubeconfig with a client certificate, a token or an exec plugin, such as /etc/kubernetes/admin.conf.';
  const refuse = (problem: string): Error => new NodebootError('USAGE', `--kubeconfig: ${path} ${problem}`, hint);
  const read = async (file: string): Promise<string> => {
    const text = await files.read(file);
    if (text === undefined) throw refuse(file === path ? 'does not exist' : `names a missing file, ${file}`);
    return text;
  };
  return loadKubeconfig(await read(path), path, { read }, refuse);
}
