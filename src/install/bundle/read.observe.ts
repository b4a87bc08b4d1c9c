import { dirname } from 'node:path';
import { readAtMost } from '../../host/files.ts';
import type { Run } from '../../engine/run.ts';
import { dig, parseJson } from '../../support/data.ts';
import { NodebootError, allowCode } from '../../support/errors.ts';
import { collectAfter } from '../../support/garbage.ts';
import { download, shownUrl } from '../download.ts';
import { storeRelease, unpackRelease } from '../release.apply.ts';
import type { Release } from '../software.ts';
import { IMAGE_ARCHIVE } from '../store.ts';
import { type TarEntry, readTar, writeTar } from '../../support/tar.ts';
import { Malformed, discard, readToEnd, verified } from '../../support/verified-stream.ts';
import * as format from './format.ts';

export interface BundleSource {
  /** A path, or a URL. */
  location: string;
  sha256?: string;
}

export interface Bundle extends BundleSource {
  /** For a message. */
  name: string;
  /** Until the whole bundle has been verified, it may only steer what is read from it. */
  index: format.BundleIndex;
}

const LIMITS = { maxBytes: 256 * 2 ** 30, maxEntries: 100_000 };

const isUrl = (location: string): boolean => !location.startsWith('/');

async function* bytesOf(run: Run, location: string): AsyncGenerator<Buffer> {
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

/**
 * Takes the releases into the store, and the images to where containerd will import them, in one pass. Every entry is
 * checked, whether or not it is needed, and nothing is stored before the last byte is.
 */
export async function unpackBundle(run: Run, bundle: Bundle, releases: Release[], withImages: boolean): Promise<void> {
  const { target } = run.host;
  const { name, location, sha256, index } = bundle;
  const bytes = bytesOf(run, location);
  const expected = new Map<string, { sha256: string; size: number }>([
    ...index.releases.map((item) => [format.releaseEntryOf({ ...item, arch: index.arch }), item] as const),
    ...index.blobs.map((blob) => [format.blobEntryOf(blob), { ...blob, sha256: blob.digest.slice(7) }] as const),
  ]);
  const damaged = (what: string): Error =>
    new Malformed('DOWNLOAD_INVALID', `The bundle ${name} is cut off or damaged: ${what}`, 'Copy or make it again.');

  async function* blobsOf(parts: AsyncIterable<Buffer>): AsyncGenerator<TarEntry> {
    yield* format.layoutEntries(index);
    for await (const entry of readTar(parts, { name, ...LIMITS })) {
      const listed = expected.get(entry.name);
      if (!listed || !expected.delete(entry.name)) continue;
      if (listed.size !== entry.size) throw damaged(`${entry.name} has the wrong size`);
      const label = { name: `${entry.name} in ${name}`, sha256: listed.sha256 };
      const content = verified(entry.content, { ...label, source: "the bundle's index" });
      const release = releases.find((item) => format.releaseEntryOf(item) === entry.name);
      if (release) await unpackRelease(target, release, { ...label, content });
      else if (withImages && 'digest' in listed) yield { ...entry, content };
      else await discard(content);
    }
    const [missing] = expected.keys();
    if (missing) throw damaged(`it lacks ${missing}`);
  }

  await readToEnd(sha256 ? verified(bytes, { name, sha256, source: '--bundle-sha256' }) : bytes, async (parts) => {
    if (!withImages) return discard(blobsOf(parts));
    await target.makeFolder(dirname(IMAGE_ARCHIVE), 0o700);
    await target.writeStream(IMAGE_ARCHIVE, writeTar(blobsOf(parts)), 0o600);
  });
  for (const release of releases) await storeRelease(target, release);
}
