import { dirname } from 'node:path';
import type { Config } from '../../config/config.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { perform } from '../../engine/actions.ts';
import type { DryRunOption } from '../../engine/mode.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { withDefaults } from '../../manifests/cluster.ts';
import { imagesOf, interimEtcdImages } from '../../manifests/images.ts';
import { isWholeVersion } from '../../manifests/version-label.ts';
import { readRegistriesRecord } from '../../runtime/registries/record.ts';
import { resolveRegistries } from '../../runtime/registries/resolve.observe.ts';
import { lastByKey } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { installSpecOf } from '../install-spec.ts';
import { SOFTWARE, pairedVersions, requireArchitecture } from '../software.ts';
import { INDEX_NAME } from './format.ts';
import { parseReference } from './image-reference.ts';

export interface BundleResult extends Result {
  out: string;
  arch: string;
  kubernetesVersion: string;
  software: { name: string; version: string }[];
  images: string[];
  /** Of the archive, which a dry run does not make. */
  sha256?: string;
  size?: number;
}

// It downloads about a gigabyte, often over a home or office line.
const DEFAULT_TIMEOUT_MS = 3_600_000;

/** Writes one archive with all that a node of any role needs. It needs neither root nor a container runtime. */
export function bundle(config: Config, context: Context, options: DryRunOption = {}): Promise<BundleResult> {
  const { NodebootConfiguration: own = {}, ClusterConfiguration: given = {} } = config.documents;
  return runCommand(context, own.timeout ? runSpecOf(config).timeoutMs : DEFAULT_TIMEOUT_MS, async (run) => {
    if (!isWholeVersion(given.kubernetesVersion))
      throw new NodebootError('USAGE', 'No whole version is given', 'Name one, as in --kubernetes-version 1.34.3.');
    const out = await requireOutput(run, own.out);
    const cluster = withDefaults(given, '');
    const { mirror, named } = installSpecOf(config);
    const kubernetesVersion = cluster.kubernetesVersion.slice(1);
    const arch = own.arch ?? run.host.system.architecture();
    requireArchitecture(arch);
    const paired = pairedVersions(kubernetesVersion);
    const software = SOFTWARE.map((name) => ({ name, version: { ...paired, ...named }[name] ?? paired[name] }));
    const all = [...imagesOf(cluster).map(({ image }) => image), ...(own.images ?? [])];
    const images = lastByKey(all.map(parseReference), ({ name }) => name);
    const listed = { out, arch, kubernetesVersion, software, images: images.map(({ name }) => name) };

    const releases = software.map((item) => ({ ...item, arch }));
    // Only some hosts and clusters need these.
    const optional = {
      releases: releases.filter(({ name }) => name === 'containerd').map((release) => ({ ...release, isStatic: true })),
      images: interimEtcdImages(cluster)
        .map(parseReference)
        .filter(({ name }) => !listed.images.includes(name)),
    };
    listed.images.push(...optional.images.map(({ name }) => name));
    const contents = { kubernetesVersion, arch, imageRepository: cluster.imageRepository, releases, images, mirror };
    // On a node, root finds the passwords that its config no longer has.
    const kept = own.registries && (await readRegistriesRecord(run.host.target).catch(() => undefined))?.registries;
    const registries = await resolveRegistries(run, config, { kept });
    const write = async (): Promise<boolean> => {
      const { isNew, ...archive } = await (
        await import('./write.apply.ts')
      ).writeBundle(run, out, { ...contents, optional, registries });
      Object.assign(listed, archive);
      return isNew;
    };
    await perform(run, options, [{ action: 'write', target: out, perform: write }]);
    return listed;
  });
}

async function requireOutput({ host: { target } }: Run, out: string | undefined): Promise<string> {
  if (!out) throw new NodebootError('USAGE', 'No file is named for the bundle', 'Name one with --out.');
  const refuse = (cause: string, hint = 'Name a file in a folder that exists.'): Error =>
    new NodebootError('FILE_ERROR', `Cannot write ${out}: ${cause}`, hint);
  if (out.endsWith('/')) throw refuse('it names a folder');
  if ((await target.stat(dirname(out)))?.type !== 'folder') throw refuse(`there is no folder ${dirname(out)}`);
  // The archive takes the place of what is there, which must not happen to a device.
  if (((await target.stat(out))?.type ?? 'file') !== 'file') throw refuse('it is no regular file');
  // A tar begins with the name of its first entry.
  const beginning = (await target.readBytes(out, INDEX_NAME.length + 1))?.toString();
  if (beginning && beginning !== `${INDEX_NAME}\0`)
    throw refuse('a file that is no bundle is there', 'Name another file, or remove that one.');
  return (await target.lstat(out))?.type === 'link' ? ((await target.realPath(out)) ?? out) : out;
}
