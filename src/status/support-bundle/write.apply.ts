import { pipeline } from 'node:stream/promises';
import { constants, createGzip, gunzipSync } from 'node:zlib';
import type { Run } from '../../engine/run.ts';
import type { Files } from '../../host/files.ts';
import { formatTime } from '../../support/duration.ts';
import { textEntry, writeTar } from '../../support/tar.ts';
import { type Contents, asText } from './items.observe.ts';
import manifest from 'nodeboot/package.json' with { type: 'json' };

const FOLDER = 'nodeboot-support';
const FIRST = `${FOLDER}/summary.json`;

export async function writeSupportBundle(run: Run, file: string, { texts, missing }: Contents): Promise<void> {
  const summary = {
    nodeboot: manifest.version,
    hostname: run.host.system.hostname(),
    createdAt: formatTime(Date.now()),
    missing,
  };
  const entries = [
    textEntry(FIRST, asText(summary)),
    ...Object.entries(texts).map(([name, text]) => textEntry(`${FOLDER}/${name}`, text)),
  ];
  await pipeline(writeTar(entries), createGzip(), (parts: AsyncIterable<Buffer>) =>
    run.host.target.writeStream(file, parts, 0o600),
  );
}

export async function looksLikeBundle(files: Files, path: string): Promise<boolean> {
  try {
    const start = (await files.readBytes(path, 1024)) ?? '';
    return gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }).toString().startsWith(FIRST);
  } catch {
    return false;
  }
}
