import { serversAt } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { CA_CERTIFICATE } from '../support/paths.ts';
import type { Config } from './config.ts';
import { MAX_CONFIG_BYTES, decodeText } from './decode.ts';
import { invalidConfig } from './problems.ts';
import { BadValue, readToken } from './values.ts';

/** How to find and trust the cluster. A node that has joined needs none of it, so any part may be missing. */
export interface DiscoverySpec {
  /** HOST:PORT, or several with commas between. */
  endpoint?: string;
  /** A path or an https URL. */
  file?: string;
  pins: string[];
  skipCaVerification: boolean;
  discoveryToken?: string;
  tlsToken?: string;
  /** It stands for both tokens, and is read only when one is needed. */
  tokenFile?: string;
  caCertPath: string;
}

export function discoverySpecOf({ documents }: Config): DiscoverySpec {
  const { discovery = {}, caCertPath = CA_CERTIFICATE } = documents.JoinConfiguration ?? {};
  const { apiServerEndpoint: endpoint, token, ...trust } = discovery.bootstrapToken ?? {};
  const file = discovery.file?.kubeConfigPath;
  if (file && endpoint) {
    const hint = 'Give one: the file names its own server.';
    throw new NodebootError('USAGE', 'Both an endpoint and a discovery file are given', hint);
  }
  if (file && /^\w+:\/\//.test(file) && !(file.startsWith('https://') && URL.canParse(file))) {
    const hint = 'Give a path or an https:// URL.';
    throw new NodebootError('USAGE', 'The discovery file is a URL, but not an https one', hint);
  }
  return {
    endpoint,
    file,
    pins: trust.caCertHashes ?? [],
    skipCaVerification: trust.unsafeSkipCAVerification ?? false,
    discoveryToken: token,
    tlsToken: discovery.tlsBootstrapToken ?? token,
    tokenFile: documents.NodebootConfiguration?.tokenFile || undefined,
    caCertPath,
  };
}

/** The URLs of the addresses that a join is given. */
export const serversInConfig = ({ documents }: Config): string[] =>
  serversAt(documents.JoinConfiguration?.discovery?.bootstrapToken?.apiServerEndpoint);

/** Of a host's files. It gives at most `limit` bytes, or undefined for a file that is absent. */
export type ByteReader = { readBytes(path: string, limit: number): Promise<Buffer | undefined> };

export async function readTokenFile(path: string, files: ByteReader): Promise<string> {
  const bytes = await files.readBytes(path, MAX_CONFIG_BYTES + 1);
  const hint = 'The token file must hold the bootstrap token and nothing else.';
  if (!bytes) throw invalidConfig([`${path}: no such file`], hint);
  try {
    return readToken(decodeText(path, bytes));
  } catch (error) {
    throw error instanceof BadValue ? invalidConfig([`${path}:1: ${error.message}`], hint) : error;
  }
}

/** The spec with its token file read. Throws unless a new node could join by it. */
export async function completeDiscovery(given: DiscoverySpec, files: ByteReader): Promise<DiscoverySpec> {
  const token = given.tokenFile && (await readTokenFile(given.tokenFile, files));
  const spec = token ? { ...given, discoveryToken: token, tlsToken: token } : given;
  if (spec.file) return spec;
  const missing = [
    !spec.endpoint && "the API server's HOST:PORT",
    !spec.discoveryToken && 'a token (--token, --token-file or NODEBOOT_TOKEN)',
    spec.pins.length === 0 && !spec.skipCaVerification && 'the CA pin (--discovery-token-ca-cert-hash)',
  ].filter(Boolean);
  if (missing.length === 0) return spec;
  throw new NodebootError(
    'USAGE',
    `To join, nodeboot needs ${missing.join(' and ')}`,
    "'nodeboot token create --print-join-command' on a control plane prints the command. To write the kubelet's files alone, use --configure-only.",
  );
}
