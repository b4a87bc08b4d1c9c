// The balancer's files. It must come up whatever they hold, so what is damaged in them counts as absent.
import type { Reader } from '../pki/kubeconfig.ts';
import { dig, parseJson } from '../support/data.ts';
import { API_SERVERS_FILE, BALANCER_FILE, BALANCER_REPORT_FILE } from '../support/paths.ts';

export const BALANCER_SERVICE = 'nodeboot-balancer';

/** balancer.json, which a join, an init or a rollout writes. */
export interface BalancerRecord {
  /** The URLs that this node was given for its cluster. They are a last resort. */
  seeds: string[];
  /** A control plane's own API server. */
  own?: string;
}

/** api-servers.json, which the balancer writes. */
export interface KnownServers {
  /** The API servers that the cluster last listed. */
  listed: string[];
  /** Those that it listed before, newest first. After an outage, they may be the only ones to come back. */
  former: string[];
}

export type ServerState = 'ready' | 'unchecked' | 'stopping' | 'failing' | 'silent';

/** What the balancer tells `status`. */
export interface BalancerReport {
  pid: number;
  servers: { url: string; state: ServerState; why?: string }[];
}

const urlsIn = (value: unknown): string[] =>
  [value]
    .flat()
    .filter((url): url is string => typeof url === 'string' && url.startsWith('https://') && URL.canParse(url));

const readJson = async (files: Reader, path: string): Promise<unknown> => parseJson((await files.read(path)) ?? '');

export async function readBalancerRecord(files: Reader): Promise<BalancerRecord> {
  const stored = await readJson(files, BALANCER_FILE);
  return { seeds: urlsIn(dig(stored, 'seeds')), own: urlsIn(dig(stored, 'own'))[0] };
}

export async function readKnownServers(files: Reader): Promise<KnownServers> {
  const stored = await readJson(files, API_SERVERS_FILE);
  return { listed: urlsIn(dig(stored, 'listed')), former: urlsIn(dig(stored, 'former')) };
}

export const readBalancerReport = (files: Reader): Promise<BalancerReport | undefined> =>
  readJson(files, BALANCER_REPORT_FILE) as Promise<BalancerReport | undefined>;

export const recordText = (fields: BalancerRecord | KnownServers): string =>
  `${JSON.stringify({ version: 1, ...fields }, undefined, 2)}\n`;

const MAX_FORMER = 9;

/** The cluster lists only the servers that are up, and so none while the first of them starts. */
export function withListed(known: KnownServers, servers: string[]): KnownServers {
  if (servers.length === 0) return known;
  const former = [...known.listed, ...known.former].filter((url) => !servers.includes(url));
  return { listed: servers.toSorted(), former: former.slice(0, MAX_FORMER) };
}
