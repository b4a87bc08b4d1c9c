import type { Mode } from '../engine/mode.ts';
import { parseDuration } from '../support/duration.ts';
import type { Config } from './config.ts';
import { type ByteReader, readTokenFile } from './discovery-spec.ts';

export interface TokenSpec {
  token?: string;
  description?: string;
  ttlMs?: number;
  expires?: string;
  usages?: string[];
  groups?: string[];
}

/**
 * The bootstrap tokens that the config asks for, which is at least one unless the mode makes none. On a control plane
 * that `exists`, a token file that `deleteOnSuccess` names may be gone.
 */
export async function tokenSpecsOf(
  { documents }: Config,
  files: ByteReader & { stat(path: string): Promise<unknown> },
  mode?: Mode,
  exists = false,
): Promise<TokenSpec[]> {
  if (mode && !mode.phases.runs('bootstrap-token')) return [];
  const [first = {}, ...others] = documents.InitConfiguration?.bootstrapTokens ?? [];
  const file = documents.NodebootConfiguration?.tokenFile;
  const isSpent = file && exists && mode?.spentFiles?.includes(file) && !(await files.stat(file));
  const all = [file && !isSpent ? { ...first, token: await readTokenFile(file, files) } : first, ...others];
  return all.map(({ ttl, ...rest }) => ({ ...rest, ttlMs: ttl === undefined ? undefined : parseDuration(ttl) }));
}
