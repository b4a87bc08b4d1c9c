import type { Exec } from '../host/exec.ts';
import type { Access, CredentialPlugin } from '../pki/kubeconfig.ts';
import { NodebootError, Unanswered } from '../support/errors.ts';
import { timedOut, untilAborted } from '../support/waiting.ts';
import { type Api, type Connect, hasStatus } from './api.ts';
import type { Credentials } from './credential-plugin.ts';

/** The current credentials. Those that a server has `refused` are replaced, unless another call has seen to that. */
type Source = (refused?: Credentials) => Promise<Credentials>;

/** Adds clients for kubeconfigs with a credential plugin, which runs at the first request and ends with the signal. */
export function withPlugins(connect: Connect, exec: Exec, signal: AbortSignal | undefined): Connect {
  const sources = new Map<string, Source>();
  return ({ plugin, ...access }) => {
    if (!plugin || access.token || access.certificate) return connect(access);
    const obtain = async (): Promise<Credentials> =>
      (await import('./credential-plugin.ts')).runPlugin(exec, access, plugin, signal);
    if (!sources.has(plugin.kubeconfig)) sources.set(plugin.kubeconfig, cached(obtain));
    return pluginClient(access, plugin, connect, sources.get(plugin.kubeconfig)!);
  };
}

function cached(obtain: () => Promise<Credentials>): Source {
  let held: Credentials | undefined;
  let running: Promise<Credentials> | undefined;
  return async (refused) => {
    if (!running && held && held !== refused && held.expiresAt > Date.now()) return held;
    return (running ??= obtain()
      .then((fresh) => (held = fresh))
      .finally(() => (running = undefined)));
  };
}

function pluginClient(access: Access, plugin: CredentialPlugin, connect: Connect, source: Source): Api {
  let open: { api: Api; certificate?: string } | undefined;
  const clientWith = ({ token, certificate, key }: Partial<Credentials>): Api => {
    // A connection keeps the certificate that it was made with.
    if (!open || open.certificate !== certificate) {
      open?.api.close();
      open = { api: connect({ ...access, certificate, key }), certificate };
    }
    return open.api.withToken(token);
  };
  const credentials = (signal: AbortSignal | undefined, refused?: Credentials): Promise<Credentials> =>
    untilAborted(source(refused), signal).catch((error: unknown) => {
      throw signal && timedOut(signal) && error instanceof NodebootError ? unfinished(plugin) : error;
    });

  const client: Api = {
    server: access.server,
    async call(method, path, options) {
      const first = await credentials(options?.signal);
      try {
        return await clientWith(first).call(method, path, options);
      } catch (error) {
        if (!hasStatus(error, 401)) throw error;
        return clientWith(await credentials(options?.signal, first)).call(method, path, options);
      }
    },
    async *watch(path, signal) {
      const first = await credentials(signal);
      try {
        yield* clientWith(first).watch(path, signal);
      } catch (error) {
        if (!hasStatus(error, 401)) throw error;
        yield* clientWith(await credentials(signal, first)).watch(path, signal);
      }
    },
    withToken: (token) => (token ? clientWith({ token }) : client),
    close: () => open?.api.close(),
  };
  return client;
}

function unfinished({ kubeconfig }: CredentialPlugin): Unanswered {
  const hint = 'If it waits for a login, log in first with kubectl and that kubeconfig.';
  return new Unanswered('CREDENTIALS_INVALID', `The credential plugin of ${kubeconfig} did not finish in time`, hint);
}
