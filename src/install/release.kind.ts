// From a release's artifact to its folder in the store.
import { basename, dirname } from 'node:path';
import type { Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { NodebootError } from '../support/errors.ts';
import { readTar } from '../support/tar.ts';
import { findChecksum, readToEnd, verified } from '../support/verified-stream.ts';
import { knownChecksumOf } from './checksums.ts';
import { download, downloadWhole, shownUrl, warnOfPlainHttp } from './download.ts';
import { type Release, artifactOf, describeRelease, throughMirror, versionOptionOf } from './software.ts';
import { SIZES_FILE, SOURCE_FILE, type Source, isStored } from './store.observe.ts';
import { draftOf, folderOf } from './store.ts';
import { requireWorking } from './trial.observe.ts';

/** A release in the store, from upstream or a mirror. Nothing uses it until links lead there. */
export interface StoredRelease extends Resource {
  release: Release;
  mirror?: string;
}

export const kind: Kind<StoredRelease> = {
  scope: 'file',
  async compare({ release, mirror }, { host }) {
    if (await isStored(host.target, release)) return [];
    const url = shownUrl(throughMirror(artifactOf(release).url, mirror));
    return [{ action: 'download', target: describeRelease(release), note: `from ${url}` }];
  },
  apply: ({ release, mirror }, _, step) =>
    step.timed(`download ${release.name}`, async () => {
      warnOfPlainHttp(step, mirror);
      step.reporter.step(`Downloading ${describeRelease(release)}`);
      await unpackRelease(step.host.target, release, await openArtifact(step, release, mirror));
      await requireWorking(step.host, release, shownUrl(throughMirror(artifactOf(release).url, mirror)));
      // A mirror's login is not kept, and the mirror is of no use without it.
      const { username, password } = mirror ? new URL(mirror) : {};
      const isKept = release.name === 'kubelet' && !username && !password;
      await storeRelease(step.host.target, release, isKept ? { mirror } : undefined);
    }),
};

// The largest that upstream publishes is about 200 MiB unpacked, in some twenty files.
const MAX_ARTIFACT_BYTES = 2 * 2 ** 30;
const UNPACKED = { maxBytes: 2 ** 30, maxEntries: 1000 };
const MAX_CHECKSUM_FILE_BYTES = 2 ** 20;

export interface OpenArtifact {
  name: string;
  sha256: string;
  /** It fails at its end if the checksum is another. */
  content: AsyncGenerator<Buffer>;
}

/** Reads the checksum. The download itself begins when the content is read. */
export async function openArtifact(run: Run, release: Release, mirror: string | undefined): Promise<OpenArtifact> {
  const artifact = artifactOf(release);
  const url = throughMirror(artifact.url, mirror);
  const checksumUrl = throughMirror(artifact.checksumUrl, mirror);
  const name = shownUrl(url);
  const source = shownUrl(checksumUrl);
  const absence = {
    what: `${describeRelease(release)} for ${release.arch}`,
    hint: `Check the version (${versionOptionOf(release.name)})${mirror ? ', and that the mirror has it' : ''}.`,
  };
  const open = (sha256: string, source: string): OpenArtifact => {
    const parts = download(run, { url, limit: MAX_ARTIFACT_BYTES, absence });
    return { name, sha256, content: verified(parts, { name, sha256, source }) };
  };
  const known = knownChecksumOf(artifact.url);
  if (known && !mirror) return open(known, "nodeboot's own list");

  const text = await downloadWhole(run, { url: checksumUrl, limit: MAX_CHECKSUM_FILE_BYTES, absence });
  const sha256 = findChecksum(text.toString(), basename(url));
  if (!sha256) {
    const hint = 'Check that the server has that file, and that no login page answers in its place.';
    throw new NodebootError('DOWNLOAD_INVALID', `${source} holds no checksum of ${basename(url)}`, hint);
  }
  // A mirror may hold its owner's builds.
  const otherBuilds = run.keep('other builds', (): Release[] => []);
  if (known && sha256 !== known && otherBuilds.push(release) === 1)
    run.reporter.warn(
      `The mirror has other builds than upstream's, such as its ${describeRelease(release)}.`,
      'INSECURE',
    );
  return open(sha256, source);
}

/** Writes a release's programs where nothing can run them yet. */
export async function unpackRelease(files: Files, release: Release, { name, content }: OpenArtifact): Promise<void> {
  const draft = draftOf(release);
  const { programs } = artifactOf(release);
  await files.makeFolder(dirname(draft), 0o700);
  await files.removeTree(draft);
  await files.makeFolder(draft, 0o755);
  if (!programs) return files.writeStream(`${draft}/${release.name}`, content, 0o755);
  await readToEnd(content, async (parts) => {
    for await (const entry of readTar(parts, { name, isGzipped: true, ...UNPACKED })) {
      const program = programs.exec(entry.name)?.[1];
      if (program) await files.writeStream(`${draft}/${program}`, entry.content, 0o755);
    }
  });
}

/** Moves a release that has been verified into the store. A stored release gets only its missing programs. */
export async function storeRelease(files: Files, release: Release, source?: Source): Promise<void> {
  const draft = draftOf(release);
  const folder = folderOf(release);
  const programs = await files.list(draft);
  const sizes = await Promise.all(
    programs.map(async (name) => [name, (await files.stat(`${draft}/${name}`))?.size ?? 0]),
  );
  await files.write(`${draft}/${SIZES_FILE}`, `${JSON.stringify(Object.fromEntries(sizes))}\n`, 0o644);
  if (source) await files.write(`${draft}/${SOURCE_FILE}`, `${JSON.stringify(source)}\n`, 0o600);
  await files.makeFolder(dirname(folder), 0o755);
  if (!(await files.lstat(folder))) return files.rename(draft, folder);
  for (const name of programs)
    if (!(await files.stat(`${folder}/${name}`))?.size) await files.rename(`${draft}/${name}`, `${folder}/${name}`);
  await files.rename(`${draft}/${SIZES_FILE}`, `${folder}/${SIZES_FILE}`);
}
