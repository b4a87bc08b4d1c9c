// A bundle is a tar of bundle.json, the releases as upstream publishes them, and an OCI image layout.
import { basename } from 'node:path';
import * as z from 'zod/mini';
import { type TarEntry, textEntry } from '../../support/tar.ts';
import { SOFTWARE, type Release, artifactOf } from '../software.ts';

/** The first entry, so that a reader knows what is coming. */
export const INDEX_NAME = 'bundle.json';
export const BUNDLE_VERSION = 1;
export const MAX_INDEX_BYTES = 4 * 2 ** 20;

const sha256 = z.string().check(z.regex(/^[\da-f]{64}$/));
const digest = z.string().check(z.regex(/^sha256:[\da-f]{64}$/));
const size = z.int().check(z.nonnegative());
// These become parts of paths, files and command lines.
const version = z.string().check(z.regex(/^\d+\.\d+\.\d+([-+][\w.+-]{1,100})?$/));
const reference = z.string().check(z.regex(/^[\w[][\w.:/@[\]-]{0,511}$/));

export const descriptorSchema = z.object({ mediaType: z.string(), digest, size });
export type Descriptor = z.infer<typeof descriptorSchema>;

export const indexSchema = z.object({
  version: z.literal(BUNDLE_VERSION),
  kubernetesVersion: version,
  arch: z.string().check(z.regex(/^\w{1,20}$/)),
  imageRepository: reference,
  releases: z.array(z.object({ name: z.enum(SOFTWARE), version, isStatic: z.optional(z.boolean()), sha256, size })),
  /** `id` is the digest of the image's config, by which a runtime knows it. */
  images: z.array(z.object({ name: reference, id: digest, manifest: descriptorSchema })),
  blobs: z.array(z.object({ digest, size })),
});
export type BundleIndex = z.infer<typeof indexSchema>;

export const releaseEntryOf = (release: Release): string => `releases/${basename(artifactOf(release).url)}`;

export const blobEntryOf = (blob: { digest: string }): string => `blobs/${blob.digest.replace(':', '/')}`;

/** The entries that an index lists, in the order of the archive. */
export const listedEntries = ({ releases, blobs, arch }: BundleIndex): ListedEntry[] => [
  ...releases.map((release) => ({ ...release, name: releaseEntryOf({ ...release, arch }) })),
  ...blobs.map((blob) => ({ ...blob, name: blobEntryOf(blob), sha256: blob.digest.slice('sha256:'.length) })),
];

type ListedEntry = { name: string; size: number; sha256: string };

/** With the blobs, these make the OCI layout. */
export function layoutEntries({ images, arch }: BundleIndex): TarEntry[] {
  const manifests = images.map(({ name, manifest }) => ({
    ...manifest,
    platform: { os: 'linux', architecture: arch },
    annotations: { 'io.containerd.image.name': name, 'org.opencontainers.image.ref.name': name },
  }));
  const index = { schemaVersion: 2, mediaType: 'application/vnd.oci.image.index.v1+json', manifests };
  return [textEntry('oci-layout', '{"imageLayoutVersion":"1.0.0"}'), textEntry('index.json', JSON.stringify(index))];
}
