import type { Context } from '../engine/run.ts';
import { connectToEtcd } from '../etcd/grpc/connect.ts';
import { connectOverHttps, downloadOverHttps } from '../kube/https.ts';
import type { HttpGet } from '../net/http-get.ts';
import type { TrustedCas } from '../net/transport.ts';

/** The real network, for the command line to put into a context. */
export function networkAdapters(
  env: Context['env'],
  trustedCas: TrustedCas,
): Pick<Context, 'connect' | 'download' | 'get'> {
  let loading: Promise<HttpGet> | undefined;
  const load = async (): Promise<HttpGet> => (await import('../net/http-get.ts')).createHttpGet(env, trustedCas);
  const connectToApi = connectOverHttps(env, trustedCas);
  return {
    connect: (access) => (access.isEtcd ? connectToEtcd(access) : connectToApi(access)),
    download: downloadOverHttps(env, trustedCas),
    get: async (...request) => (await (loading ??= load()))(...request),
  };
}
