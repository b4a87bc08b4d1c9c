import { dirname } from 'node:path';
import type { Kind, Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import { type TarEntry, readTar, writeTar } from '../../support/tar.ts';
import { Malformed, discard, readToEnd, verified } from '../../support/verified-stream.ts';
import { warnOfPlainHttp } from '../download.ts';
import { storeRelease, unpackRelease } from '../release.kind.ts';
import { type Release, describeRelease } from '../software.ts';
import { isStored } from '../store.observe.ts';
import { IMAGE_ARCHIVE } from '../store.ts';
import { requireWorking } from '../trial.observe.ts';
import * as format from './format.ts';
import { type Bundle, LIMITS, bytesOf } from './read.observe.ts';

/** Releases in the store, from a bundle. It is one resource, since an archive is read from end to end. */
export interface UnpackedBundle extends Resource {
  bundle: Bundle;
  releases: Release[];
  /** Its images are laid out for an `image-archive`. */
  withImages: boolean;
}

export const kind: Kind<UnpackedBundle> = {
  scope: 'file',
  async compare({ bundle, releases, withImages }, { host }) {
    const stored = await Promise.all(releases.map((release) => isStored(host.target, release)));
    const due = releases.filter((_, index) => !stored[index]);
    return [
      ...due.map((release) => ({ action: 'unpack', target: describeRelease(release), note: `from ${bundle.name}` })),
      ...(withImages ? [{ action: 'unpack', target: 'images', hidden: true }] : []),
    ];
  },
  apply({ bundle, releases, withImages }, changes, step) {
    const due = releases.filter((release) => changes.some(({ target }) => target === describeRelease(release)));
    if (!bundle.sha256) warnOfPlainHttp(step, bundle.location);
    step.reporter.step(`Unpacking ${bundle.name}`);
    return step.timed('unpack', () => unpackBundle(step, bundle, due, withImages));
  },
};

/**
 * Takes the releases into the store, and the images to where containerd will import them, in one pass. Every entry is
 * checked, whether or not it is needed, and nothing is stored before the last byte is.
 */
async function unpackBundle(run: Run, bundle: Bundle, releases: Release[], withImages: boolean): Promise<void> {
  const { target } = run.host;
  const { name, location, sha256, index } = bundle;
  const bytes = bytesOf(run, location);
  const expected = new Map(format.listedEntries(index).map((entry) => [entry.name, entry]));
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
  await Promise.all(releases.map((release) => requireWorking(run.host, release, `The bundle ${name}`)));
  for (const release of releases) await storeRelease(target, release);
}
