import { type Environment, proxyFor } from '../net/proxy.ts';
import { type Transport, type TrustedCas, lazyTransport } from '../net/transport.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { type Connect, createApi } from './api.ts';

/** API clients over HTTP/1.1 with keep-alive, through the proxy that `env` names. */
export function connectOverHttps(env: Environment, trustedCas?: TrustedCas): Connect {
  return (access) => createApi(access.server, httpsTransport(access, env, trustedCas), access.token);
}

export function httpsTransport(access: Access, env: Environment, trustedCas?: TrustedCas): Transport {
  const { server, direct } = access;
  const route = { server, proxy: direct ? undefined : proxyFor(server, env), trustedCas };
  return lazyTransport(async () => (await import('../net/client.ts')).clientWith(access, route));
}
