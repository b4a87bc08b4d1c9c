import { pipeline } from 'node:stream/promises';
import { constants, createGzip, gunzipSync } from 'node:zlib';
import manifest from 'nodeboot/package.json' with { type: 'json' };
import type { Config } from '../../config/config.ts';
import { requireArgument } from '../../config/options.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { requireRoot } from '../../engine/session.ts';
import { readSubject } from '../../health/subject.observe.ts';
import type { Files } from '../../host/files.ts';
import { textEntry, writeTar } from '../../support/tar.ts';
import { type Context, type Result, type Run, recordChanges, runCommand } from '../../engine/run.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError, allow, messageOf } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET, PKI_FOLDER } from '../../support/paths.ts';
import { findSecrets, redactor } from '../../support/redaction.ts';
import { silentReporter } from '../../support/reporter.ts';
import { TimedOut, untilAborted, withDeadline } from '../../support/waiting.ts';
import { requireOutputFile } from '../../engine/output-file.ts';
import { examineNode } from '../status.ts';
import { clusterItems } from './cluster.observe.ts';
import { hostItems } from './host.observe.ts';
import { type Item, MAX_ITEM_BYTES } from './item.ts';
import { readKnownSecrets } from './secrets.observe.ts';

export interface SupportBundleResult extends Result {
  file: string;
  /** The names of what it holds. */
  items: string[];
  /** What could not be had, and why. */
  missing: Record<string, string>;
}

const FOLDER = 'nodeboot-support';
const FIRST = `${FOLDER}/summary.json`;
const ITEM_WAIT_MS = 10_000;
const PROBE_WAIT_MS = 5000;

/** Writes what a colleague needs to diagnose this node, with no secret. What does not answer is left out, and named. */
export function supportBundle(config: Config, context: Context): Promise<SupportBundleResult> {
  const { file: given, dryRun } = config.documents.NodebootConfiguration?.supportBundle ?? {};
  return runCommand(context, Infinity, async (run) => {
    const file = requireArgument(given, 'file', 'support-bundle node.tar.gz');
    requireRoot(run);
    await requireOutputFile(run, file, 'support bundle', looksLikeBundle);
    // A node whose records are damaged needs a bundle all the more.
    const subject = await readSubject(run.host.target).catch(allow((error) => error instanceof NodebootError));
    const items = [
      { name: 'status.json', read: readStatus },
      ...(await hostItems(run, subject?.criSocket ?? DEFAULT_CRI_SOCKET)),
      ...(subject ? clusterItems(subject) : []),
    ];
    recordChanges(run, [{ action: 'write', target: file }]);
    if (dryRun) return { file, items: items.map(({ name }) => name), missing: {} };

    const { texts, missing } = await collect(run, items, Math.min(ITEM_WAIT_MS, runSpecOf(config).timeoutMs));
    const ofConfigs = items.flatMap(({ name, isConfig }) => (isConfig ? findSecrets(texts.get(name) ?? '') : []));
    const redact = redactor([...(await readKnownSecrets(run, subject?.certificatesDir ?? PKI_FOLDER)), ...ofConfigs]);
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
    return { file, items: [...texts.keys()], missing };
  });
}

async function readStatus(run: Run): Promise<object> {
  const result = { ...run.result };
  const status = await examineNode({ ...run, result, reporter: silentReporter }, PROBE_WAIT_MS);
  return { ...status, facts: result.facts, flags: result.flags };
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

async function looksLikeBundle(files: Files, path: string): Promise<boolean> {
  try {
    const start = (await files.readBytes(path, 1024)) ?? '';
    return gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }).toString().startsWith(FIRST);
  } catch {
    return false;
  }
}
