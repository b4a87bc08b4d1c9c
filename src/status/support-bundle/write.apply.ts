import { pipeline } from 'node:stream/promises';
import { constants, createGzip, gunzipSync } from 'node:zlib';
import manifest from 'nodeboot/package.json' with { type: 'json' };
import type { Files } from '../../host/files.ts';
import { textEntry, writeTar } from '../../support/tar.ts';
import type { Run } from '../../engine/run.ts';
import { formatTime } from '../../support/duration.ts';
import { messageOf } from '../../support/errors.ts';
import { findSecrets, redactor } from '../../support/redaction.ts';
import { TimedOut, untilAborted, withDeadline } from '../../support/waiting.ts';
import { type Item, MAX_ITEM_BYTES } from './item.ts';
import { readKnownSecrets } from './secrets.observe.ts';

const FOLDER = 'nodeboot-support';
const FIRST = `${FOLDER}/summary.json`;

export interface Written {
  /** The names of what the bundle holds. */
  items: string[];
  /** What could not be had, and why. */
  missing: Record<string, string>;
}

/** Reads the items side by side, hides every known secret in them, and writes the archive. */
export async function writeSupportBundle(
  run: Run,
  file: string,
  { items, waitMs, certificatesDir }: { items: Item[]; waitMs: number; certificatesDir: string },
): Promise<Written> {
  const { texts, missing } = await collect(run, items, waitMs);
  const ofConfigs = items.flatMap(({ name, isConfig }) => (isConfig ? findSecrets(texts.get(name) ?? '') : []));
  const redact = redactor([...(await readKnownSecrets(run, certificatesDir)), ...ofConfigs]);
  for (const [name, why] of Object.entries(missing)) missing[name] = redact(why);
  const summary = {
    nodeboot: manifest.version,
    hostname: run.host.system.hostname(),
    createdAt: formatTime(Date.now()),
    missing,
  };
  const entries = [
    textEntry(FIRST, asText(summary)),
    ...[...texts].map(([name, text]) => textEntry(`${FOLDER}/${name}`, redact(endOf(text)))),
  ];
  await pipeline(writeTar(entries), createGzip(), (parts: AsyncIterable<Buffer>) =>
    run.host.target.writeStream(file, parts, 0o600),
  );
  return { items: [...texts.keys()], missing };
}

async function collect(
  run: Run,
  items: Item[],
  waitMs: number,
): Promise<{ texts: Map<string, string>; missing: Record<string, string> }> {
  const read = (item: Item): ReturnType<Item['read']> =>
    withDeadline(run.signal, waitMs, (signal) => untilAborted(item.read({ ...run, signal }), signal));
  const outcomes = await Promise.allSettled(items.map(read));
  run.signal.throwIfAborted();
  const texts = new Map<string, string>();
  const missing: Record<string, string> = {};
  for (const [index, outcome] of outcomes.entries()) {
    const { name } = items[index]!;
    if (outcome.status === 'rejected')
      missing[name] = outcome.reason instanceof TimedOut ? 'No answer in time' : messageOf(outcome.reason);
    else if (outcome.value !== undefined) texts.set(name, asText(outcome.value));
  }
  return { texts, missing };
}

const asText = (value: string | object): string =>
  typeof value === 'string' ? value : `${JSON.stringify(value, undefined, 2)}\n`;

/** It begins with a whole line, so that no secret is cut off from the name that gives it away. */
const endOf = (text: string): string =>
  text.length > MAX_ITEM_BYTES ? text.slice(text.indexOf('\n', text.length - MAX_ITEM_BYTES) + 1 || text.length) : text;

export async function looksLikeBundle(files: Files, path: string): Promise<boolean> {
  try {
    const start = (await files.readBytes(path, 1024)) ?? '';
    return gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }).toString().startsWith(FIRST);
  } catch {
    return false;
  }
}
