import type { Run } from '../../engine/run.ts';
import { readAtMost } from '../../host/files.ts';
import { dig, parseJson } from '../../support/data.ts';
import { NodebootError, allowCode } from '../../support/errors.ts';
import { collectAfter } from '../../support/garbage.ts';
import { readTar } from '../../support/tar.ts';
import { download, shownUrl } from '../download.ts';
import { type BundleSource } from '../install-spec.ts';
import * as format from './format.ts';

export interface Bundle extends BundleSource {
  /** For a message. */
  name: string;
  /** Until the whole bundle has been verified, it may only steer what is read from it. */
  index: format.BundleIndex;
}

export const LIMITS = { maxBytes: 256 * 2 ** 30, maxEntries: 100_000 };

const isUrl = (location: string): boolean => !location.startsWith('/');

export async function* bytesOf(run: Run, location: string): AsyncGenerator<Buffer> {
  const parts = isUrl(location)
    ? download(run, { url: location, limit: LIMITS.maxBytes })
    : run.host.files.readStream(location);
  for await (const part of parts) {
    run.signal.throwIfAborted();
    collectAfter(part.length);
    yield part;
  }
}

export const unfitBundle = (message: string, hint: string): NodebootError =>
  new NodebootError('BUNDLE_UNFIT', message, hint);

/** Reads no more than the index. */
export async function openBundle(run: Run, source: BundleSource): Promise<Bundle> {
  const { location } = source;
  const name = isUrl(location) ? shownUrl(location) : location;
  if (!isUrl(location) && (await run.host.files.stat(location))?.type !== 'file')
    throw unfitBundle(`The bundle ${name} does not exist, or is no file`, 'Copy it to this host, or give its URL.');
  const readIndex = async (): Promise<unknown> => {
    for await (const entry of readTar(bytesOf(run, location), { name, ...LIMITS })) {
      if (entry.name !== format.INDEX_NAME) return;
      return parseJson((await readAtMost(entry.content, format.MAX_INDEX_BYTES)).toString());
    }
  };
  const value = await readIndex().catch(allowCode('DOWNLOAD_INVALID'));
  if (Number(dig(value, 'version')) > format.BUNDLE_VERSION)
    throw unfitBundle(`${name} is from a newer nodeboot`, 'Use that newer nodeboot.');
  const { data: index } = format.indexSchema.safeParse(value);
  if (!index) {
    const hint = "Give the file as 'nodeboot bundle' wrote it, and not compressed.";
    throw unfitBundle(`${name} is no bundle, or its beginning is damaged`, hint);
  }
  const arch = run.host.system.architecture();
  if (index.arch !== arch) {
    const hint = `Make one with 'nodeboot bundle --arch ${arch}'.`;
    throw unfitBundle(`The bundle ${name} is for ${index.arch}, and this host is ${arch}`, hint);
  }
  return { ...source, name, index };
}
