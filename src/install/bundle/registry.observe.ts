// Reads one platform's image from a registry, by the OCI distribution specification.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import ipaddr from 'ipaddr.js';
import * as z from 'zod/mini';
import type { Run } from '../../engine/run.ts';
import { hostOf, isAddress } from '../../support/address.ts';
import { dig, digString, isFields, parseJson } from '../../support/data.ts';
import { NodebootError, hasCode } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import { requireChecksum, verified } from '../../support/verified-stream.ts';
import { type Download, NoTls, download, downloadWhole } from '../download.ts';
import { throughMirror } from '../software.ts';
import { type BundleIndex, type Descriptor, descriptorSchema } from './format.ts';
import type { ImageReference } from './image-reference.ts';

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

/** A mirror that lacks an image leaves it to the registry. Only a registry on a private address may do without TLS. */
export async function findImage(run: Run, image: ImageReference, arch: string, mirror?: string): Promise<RemoteImage> {
  const { registry, repository } = image;
  const base = `https://${registry === 'docker.io' ? 'registry-1.docker.io' : registry}`;
  const from = (url: string, login?: string): Promise<RemoteImage> =>
    readImage(run, image, arch, { url: `${url}/v2/${repository}`, authorize: authorizer(run, url, repository, login) });
  try {
    if (mirror) return await from(throughMirror(`https://${registry}`, mirror));
  } catch (error) {
    if (!hasCode(error, 'DOWNLOAD_NOT_FOUND')) throw error;
    run.reporter.step(`The mirror lacks ${image.name}; asking its registry`);
  }
  const login = await readLogin(run, image);
  return from(base, login).catch((error: unknown) => {
    if (!(error instanceof NoTls) || !isPrivate(hostOf(base))) throw error;
    run.reporter.warn(`The registry ${registry} has no TLS, and is read over plain HTTP.`, 'INSECURE');
    return from(base.replace('https:', 'http:'), login);
  });
}

const isPrivate = (host: string): boolean =>
  host === 'localhost' ||
  (isAddress(host) && ['loopback', 'private', 'uniqueLocal'].includes(ipaddr.process(host).range()));

type Repository = Pick<Download, 'url' | 'authorize'>;

async function readImage(run: Run, image: ImageReference, arch: string, repository: Repository): Promise<RemoteImage> {
  const { name } = image;
  const absence = { what: `The image ${name}`, hint: "Check its name and tag. For a private one, run 'docker login'." };
  const request = (path: string, limit: number): Download => ({
    ...repository,
    url: `${repository.url}/${path}`,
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
    open: (reader: Run) => verified(download(reader, request(`blobs/${digest}`, size)), expect(digest)),
  }));
  const descriptor = { mediaType: manifest.mediaType ?? OCI_MANIFEST, digest: top.digest, size: top.size };
  return { name, id: config.digest, manifest: descriptor, blobs: [...held, ...layers] };
}

const MAX_TOKEN_BYTES = 2 ** 20;

/** Answers a registry's challenges. `base` is its URL, and `basic` the user's own login there, if any. */
function authorizer(run: Run, base: string, repository: string, basic?: string): Download['authorize'] {
  let current: string | undefined;
  return async (challenge) => {
    if (challenge === undefined) return current;
    if (!/^bearer /i.test(challenge)) return (current = basic);
    const parameter = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`, 'i').exec(challenge)?.[1] ?? '';
    const realm = parameter('realm');
    const isAsSecure = realm.startsWith('https://') || (realm.startsWith('http://') && base.startsWith('http://'));
    if (!isAsSecure || !URL.canParse(realm)) return undefined;
    const url = new URL(realm);
    if (parameter('service')) url.searchParams.set('service', parameter('service'));
    url.searchParams.set('scope', parameter('scope') || `repository:${repository}:pull`);
    const request = { url: url.href, limit: MAX_TOKEN_BYTES, authorize: () => Promise.resolve(basic) };
    const reply = parseJson((await downloadWhole(run, request)).toString());
    const token = digString(reply, 'token') || digString(reply, 'access_token');
    return (current = token && /^[!-~]+$/.test(token) ? `Bearer ${token}` : undefined);
  };
}

/** What `docker login` has stored for a registry, as a header. Credential helpers are not run. */
async function readLogin({ host, env }: Run, { registry }: ImageReference): Promise<string | undefined> {
  const folder = env.DOCKER_CONFIG || (env.HOME && `${env.HOME}/.docker`);
  const text = folder && (await host.files.read(`${folder}/config.json`).catch(() => undefined));
  const logins = dig(parseJson(text ?? ''), 'auths');
  const hostOf = (key: string): string | undefined =>
    key.replace(/^https?:\/\/(index\.(?=docker\.io))?/, '').split('/')[0];
  const [, login] = Object.entries(isFields(logins) ? logins : {}).find(([key]) => hostOf(key) === registry) ?? [];
  const encoded = digString(login, 'auth');
  return encoded && /^[\w+/=-]+$/.test(encoded) ? `Basic ${encoded}` : undefined;
}
