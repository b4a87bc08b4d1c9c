// Reads one platform's image from a registry, by the OCI distribution specification.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import ipaddr from 'ipaddr.js';
import * as z from 'zod/mini';
import type { Run } from '../../engine/run.ts';
import {
  type Endpoint,
  type Registries,
  encodeLogin,
  isExposed,
  mirrorsOf,
  upstreamOf,
} from '../../runtime/registries/registries.ts';
import { hostOf, isAddress } from '../../support/address.ts';
import { digString, parseJson } from '../../support/data.ts';
import { NodebootError, hasCode } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import { requireChecksum, verified } from '../../support/verified-stream.ts';
import { type Download, NoTls, download, downloadWhole, isAbsence } from '../download.ts';
import { throughMirror } from '../software.ts';
import { type BundleIndex, type Descriptor, descriptorSchema } from './format.ts';
import type { ImageReference } from './image-reference.ts';
import { type Server, authorizer, readLogin } from './registry-login.observe.ts';

export interface RemoteBlob extends Pick<Descriptor, 'digest' | 'size'> {
  /** It fails at its end if the digest is another. */
  open(run: Run): AsyncIterable<Buffer>;
}

export type RemoteImage = BundleIndex['images'][number] & { blobs: RemoteBlob[] };

const OCI_MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  OCI_MANIFEST,
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
];
// The specification asks registries to take manifests of this size.
const MAX_MANIFEST_BYTES = 4 * 2 ** 20;

const platform = z.optional(z.object({ os: z.string(), architecture: z.string() }));
const listSchema = z.object({ manifests: z.array(z.extend(descriptorSchema, { platform })) });
const manifestSchema = z.object({
  mediaType: z.optional(z.string()),
  config: descriptorSchema,
  layers: z.array(descriptorSchema),
});

export interface ImageSources {
  /** The mirror of all downloads, which comes before the mirrors of `registries`. */
  mirror?: string;
  registries: Registries;
}

// A mirror that is down must not hold up each image for long.
const MIRROR_PATIENCE_MS = 2000;

/** A mirror that lacks an image leaves it to the next server. Only a registry on a private address may do without TLS. */
export async function findImage(
  run: Run,
  image: ImageReference,
  arch: string,
  sources: ImageSources,
): Promise<RemoteImage> {
  const { mirror, registries } = sources;
  const { registry } = image;
  const from = (server: Server, more?: Partial<Repository>): Promise<RemoteImage> =>
    readImage(run, image, arch, { ...repositoryAt(run, server, image), ...more });
  try {
    if (mirror) return await findInMirror(run, image, arch, mirror);
  } catch (error) {
    if (!isAbsence(error)) throw error;
    const answer = hasCode(error, 'DOWNLOAD_NOT_FOUND') ? 'lacks' : 'answers with HTTP 403 for';
    run.reporter.step(`The mirror ${answer} ${image.name}; asking its registry`);
  }
  for (const endpoint of mirrorsOf(registries, registry)) {
    try {
      // As from containerd, a mirror of several registries learns which one is meant.
      const query = endpoint.host === registry ? '' : `?ns=${registry}`;
      return await from({ ...endpoint, basic: basicOf(endpoint) }, { query, giveUpAfterMs: MIRROR_PATIENCE_MS });
    } catch (error) {
      if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
      const message = `The mirror ${endpoint.origin} does not give ${image.name}: ${error.message}`;
      if (hasCode(error, 'DOWNLOAD_NOT_FOUND')) run.reporter.step(message);
      else run.reporter.warn(message, 'RETRYING');
    }
  }
  const upstream = upstreamOf(registries, registry);
  const server = { ...upstream, ...(upstream.login ? { basic: basicOf(upstream) } : await readLogin(run, image)) };
  return from(server).catch((error: unknown) => {
    const origin = upstream.origin.replace('https:', 'http:');
    const needsTls = upstream.ca ?? (upstream.login && isExposed(origin));
    if (!(error instanceof NoTls) || !isPrivate(hostOf(origin)) || needsTls) throw error;
    run.reporter.warn(`The registry ${registry} has no TLS, and is read over plain HTTP.`, 'INSECURE');
    return from({ ...server, origin });
  });
}

export function findInMirror(run: Run, image: ImageReference, arch: string, mirror: string): Promise<RemoteImage> {
  const server = { origin: throughMirror(`https://${image.registry}`, mirror), root: '/v2' };
  return readImage(run, image, arch, repositoryAt(run, server, image));
}

const repositoryAt = (run: Run, server: Server, { repository }: ImageReference): Repository => ({
  url: `${server.origin}${server.root}/${repository}`,
  ca: server.ca,
  authorize: authorizer(run, server, repository),
});

const basicOf = ({ login }: Endpoint): string | undefined => login && `Basic ${encodeLogin(login)}`;

const isPrivate = (host: string): boolean =>
  host === 'localhost' ||
  (isAddress(host) && ['loopback', 'private', 'uniqueLocal'].includes(ipaddr.process(host).range()));

type Repository = Pick<Download, 'url' | 'authorize' | 'ca' | 'giveUpAfterMs'> & { query?: string };

async function readImage(run: Run, image: ImageReference, arch: string, repository: Repository): Promise<RemoteImage> {
  const { name } = image;
  const absence = {
    what: `The image ${name}`,
    hint: "Check its name and tag. For a private one, give its login in `registries`, or run 'docker login'.",
  };
  const request = (path: string, limit: number): Download => ({
    ...repository,
    url: `${repository.url}/${path}${repository.query ?? ''}`,
    limit,
    absence,
  });
  const expect = (digest: string) => ({ name: `A part of ${name}`, sha256: digest.slice(7), source: 'its digest' });
  const read = async (kind: string, target: string) => {
    const asked = { ...request(`${kind}/${target}`, MAX_MANIFEST_BYTES), accept: MANIFEST_TYPES.join(', ') };
    const bytes = await downloadWhole(run, asked);
    const sha256 = createHash('sha256').update(bytes).digest('hex');
    if (target.startsWith('sha256:')) requireChecksum(sha256, expect(target));
    return { bytes, digest: `sha256:${sha256}`, size: bytes.length, value: parseJson(bytes.toString()) };
  };
  const otherPlatform = (found: string[]): Error => {
    const message = `The image ${name} is not made for linux/${arch}, only for ${excerpt(found.join(', '), 200)}`;
    return new NodebootError('BUNDLE_UNFIT', message, 'Check --arch, or use another tag.');
  };

  let top = await read('manifests', image.target);
  const listed = listSchema.safeParse(top.value).data?.manifests;
  if (listed) {
    const platforms = listed.map((item) => `${item.platform?.os}/${item.platform?.architecture}`);
    const own = listed[platforms.indexOf(`linux/${arch}`)];
    if (!own) throw otherPlatform([...new Set(platforms)]);
    top = await read('manifests', own.digest);
  }
  const { data: manifest } = manifestSchema.safeParse(top.value);
  if (!manifest) {
    const hint = 'Check that a registry answers there, and that the image is in an OCI or Docker 2 format.';
    throw new NodebootError('DOWNLOAD_INVALID', `The manifest of ${name} cannot be read`, hint);
  }
  const config = await read('blobs', manifest.config.digest);
  const built = digString(config.value, 'architecture');
  if (built && built !== arch) throw otherPlatform([built]);

  const held = [top, config].map(({ bytes, digest, size }) => ({ digest, size, open: () => Readable.from([bytes]) }));
  const layers = manifest.layers.map(({ digest, size }) => ({
    digest,
    size,
    open: (reader: Run) =>
      verified(download(reader, { ...request(`blobs/${digest}`, size), giveUpAfterMs: undefined }), expect(digest)),
  }));
  const descriptor = { mediaType: manifest.mediaType ?? OCI_MANIFEST, digest: top.digest, size: top.size };
  return { name, id: config.digest, manifest: descriptor, blobs: [...held, ...layers] };
}
