import type { Files } from '../host/files.ts';
import type { Environment } from './proxy.ts';

const CA_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

// Node.js trusts its own list, and would miss a company's CA that the host has been given.
export async function readSystemCas(files: Files, env: Environment): Promise<string | undefined> {
  const paths = [...(env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : CA_BUNDLES), env.NODE_EXTRA_CA_CERTS || []].flat();
  const bundles = await Promise.all(paths.map((path) => files.read(path)));
  return [...new Set(bundles)].join('\n').trim() || undefined;
}
