import { createHash } from 'node:crypto';
import { basename, dirname } from 'node:path';
import pMap from 'p-map';
import type { Run } from '../../engine/run.ts';
import type { Files } from '../../host/files.ts';
import type { Host } from '../../host/host.ts';
import { lastByKey } from '../../support/data.ts';
import { NodebootError, errnoOf, messageOf } from '../../support/errors.ts';
import { type TarEntry, textEntry, writeTar } from '../../support/tar.ts';
import { withAbort } from '../../support/waiting.ts';
import { isAbsence, warnOfPlainHttp } from '../download.ts';
import { openArtifact } from '../release.kind.ts';
import type { Release } from '../software.ts';
import * as format from './format.ts';
import type { ImageReference } from './image-reference.ts';
import { type ImageSources, findImage, findInMirror } from './registry.observe.ts';

export interface BundleContents
  extends Pick<format.BundleIndex, 'kubernetesVersion' | 'arch' | 'imageRepository'>, ImageSources {
  releases: Release[];
  images: ImageReference[];
  /** These are left out if their source lacks them. */
  optional: Pick<BundleContents, 'releases' | 'images'>;
}

const AT_ONCE = 6;
const ARCHIVE = 'bundle.tar';

/** Writes the bundle in one step, from parts that it keeps beside it meanwhile. A file that is the same stays. */
export async function writeBundle(
  run: Run,
  out: string,
  contents: BundleContents,
): Promise<{ sha256: string; size: number; images: string[]; isNew: boolean }> {
  const { target } = run.host;
  const { kubernetesVersion, arch, mirror } = contents;
  warnOfPlainHttp(run, mirror);
  run.reporter.step(`Downloading Kubernetes ${kubernetesVersion} for ${arch}, with its images`);
  const folder = await makePartsFolder(run.host, out);
  const partOf = (entry: string): string => `${folder}/${basename(entry)}`;
  const save: Save = async (entry, content, mode = 0o600) => {
    await target.writeStream(partOf(entry), content, mode);
    return (await target.stat(partOf(entry)))!.size;
  };

  try {
    const index = await collect(run, contents, save);
    async function* entries(): AsyncGenerator<TarEntry> {
      yield textEntry(format.INDEX_NAME, `${JSON.stringify(index, undefined, 2)}\n`);
      yield* format.layoutEntries(index);
      for (const { name, size } of format.listedEntries(index)) {
        run.signal.throwIfAborted();
        yield { name, size, content: target.readStream(partOf(name)) };
        await target.remove(partOf(name));
      }
    }
    run.reporter.step(`Writing ${out}`);
    const hash = createHash('sha256');
    async function* archive(): AsyncGenerator<Buffer> {
      for await (const part of writeTar(entries())) yield (hash.update(part), part);
    }
    // It may hold private images.
    const size = await save(ARCHIVE, archive(), 0o644 & ~process.umask());
    const sha256 = hash.digest('hex');
    const isNew = (await target.stat(out))?.size !== size || (await checksumOfFile(target, out)) !== sha256;
    if (isNew) await target.rename(partOf(ARCHIVE), out);
    return { sha256, size, images: index.images.map(({ name }) => name), isNew };
  } finally {
    await removeParts(target, folder);
  }
}

async function checksumOfFile(files: Files, path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const part of files.readStream(path)) hash.update(part);
  return hash.digest('hex');
}

/** Each run has its own, and clears away those of runs that were killed. */
async function makePartsFolder({ target, system }: Host, out: string): Promise<string> {
  const parent = dirname(out);
  const prefix = `.${basename(out)}.nodeboot-parts-`;
  for (const name of await target.list(parent)) {
    const pid = name.startsWith(prefix) && Number(name.slice(prefix.length));
    if (pid && !(await system.process(pid))) await removeParts(target, `${parent}/${name}`);
  }
  const folder = `${parent}/${prefix}${system.pid}`;
  await target.makeFolder(folder, 0o700).catch((error: Error) => {
    if (errnoOf(error.cause) !== 'EACCES') throw error;
    const message = `Cannot write ${out}: permission denied`;
    throw new NodebootError('FILE_ERROR', message, 'Name a file in a folder that you may write to.');
  });
  return folder;
}

async function removeParts(files: Files, folder: string): Promise<void> {
  for (const name of await files.list(folder)) await files.remove(`${folder}/${name}`);
  await files.remove(folder);
}

/** Writes a part, and gives its size. */
type Save = (entry: string, content: AsyncIterable<Buffer>, mode?: number) => Promise<number>;

/** Every checksum and manifest is read first, so that a wrong name costs no large download. */
function collect(outer: Run, contents: BundleContents, save: Save): Promise<format.BundleIndex> {
  const { kubernetesVersion, arch, imageRepository, mirror } = contents;
  return withAbort(outer.signal, async (signal, abort) => {
    const run = { ...outer, signal };
    // The first failure aborts the others, and is thrown when all of them have ended.
    const each = <T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> => {
      const attempt = (item: T): Promise<R> =>
        work(item).catch((error: Error) => (abort(error), Promise.reject(error)));
      return pMap(items, attempt, { concurrency: AT_ONCE, stopOnError: false }).catch(({ errors }: AggregateError) =>
        Promise.reject(errors[0] as Error),
      );
    };

    const leaveOut =
      (what: string) =>
      (error: unknown): never[] => {
        if (!isAbsence(error)) throw error;
        run.reporter.warn(`The bundle goes without ${what}: ${messageOf(error)}`, 'HOST_INCOMPLETE');
        return [];
      };
    const open = async (release: Release) => ({ release, ...(await openArtifact(run, release, mirror)) });
    const artifacts = await each(contents.releases, open);
    const images = await each(contents.images, (image) => findImage(run, image, arch, contents));
    // A mirror may be all that this machine can reach.
    const findOptional = (image: ImageReference) =>
      (mirror ? findInMirror(run, image, arch, mirror) : findImage(run, image, arch, contents)).catch(
        leaveOut(`${image.name}, which an upgrade of etcd may need`),
      );
    images.push(...(await each(contents.optional.images, findOptional)).flat());
    const openOptional = (release: Release) => open(release).catch(leaveOut('the containerd for a glibc before 2.35'));
    artifacts.push(...(await each(contents.optional.releases, openOptional)).flat());
    const releases = await each(artifacts, async ({ release, sha256, content }) => {
      const size = await save(format.releaseEntryOf(release), content);
      return { name: release.name, version: release.version, isStatic: release.isStatic, sha256, size };
    });
    const distinct = lastByKey(
      images.flatMap((image) => image.blobs),
      ({ digest }) => digest,
    );
    const blobs = await each(distinct, async (blob) => ({
      digest: blob.digest,
      size: await save(format.blobEntryOf(blob), blob.open(run)),
    }));
    const listed = images.map(({ name, id, manifest }) => ({ name, id, manifest }));
    return {
      version: format.BUNDLE_VERSION,
      kubernetesVersion,
      arch,
      imageRepository,
      releases,
      images: listed,
      blobs,
    };
  });
}
