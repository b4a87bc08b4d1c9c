import { downloadOverHttps } from '../kube/download.ts';
import type { HttpGet } from '../net/http-get.ts';
import { connectOverHttps } from '../kube/https.ts';
import type { TrustedCas } from '../net/transport.ts';
import type { Files } from '../host/files.ts';
import type { Context } from '../engine/run.ts';

/** The real network, for the command line to put into a context. */
export function networkAdapters(
  env: Context['env'],
  trustedCas: TrustedCas,
): Pick<Context, 'connect' | 'download' | 'get'> {
  let loading: Promise<HttpGet> | undefined;
  const load = async (): Promise<HttpGet> => (await import('../net/http-get.ts')).createHttpGet(env, trustedCas);
  return {
    connect: connectOverHttps(env, trustedCas),
    download: downloadOverHttps(env, trustedCas),
    get: async (...request) => (await (loading ??= load()))(...request),
  };
}

const CA_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

// Node.js trusts its own list, and would miss a company's CA that the host has been given.
export async function readSystemCas(files: Files, env: Context['env']): Promise<string | undefined> {
  const paths = [...(env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : CA_BUNDLES), env.NODE_EXTRA_CA_CERTS || []].flat();
  const bundles = await Promise.all(paths.map((path) => files.read(path)));
  return [...new Set(bundles)].join('\n').trim() || undefined;
}
