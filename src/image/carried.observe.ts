// The files of this machine that go along in user-data.
import { basename, dirname, normalize, relative } from 'node:path';
import { addonPathsOf, parseAddons, readAddonSources } from '../addons/read.observe.ts';
import { readAuthority } from '../certs/credential.ts';
import type { Config } from '../config/config.ts';
import { localPathOf } from '../config/local-path.ts';
import { invalidConfig } from '../config/problems.ts';
import { splitFilePair } from '../config/values.ts';
import { filesBelow } from '../host/files-below.ts';
import type { Files } from '../host/files.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { AUTHORITIES } from '../pki/cluster-pki.ts';
import { CONFIG_ROOT, isWithin } from '../support/paths.ts';

export interface MachineFile {
  path: string;
  content: string | Buffer;
  isProgram?: boolean;
}

// No cloud takes a quarter of this, even when it is compressed.
const MAX_BYTES = 8 * 2 ** 20;
const ADDONS_FOLDER = `${CONFIG_ROOT}/addons`;

const settingsOf = ({ documents }: Config) => documents.NodebootConfiguration?.userData ?? {};

export const isInImage = (config: Config, path: string): boolean =>
  settingsOf(config).inImage?.some((place) => isWithin(path, place) || isWithin(place, path)) ?? false;

/** Those of `--file`, byte for byte. */
export async function readGivenFiles(files: Files, config: Config): Promise<MachineFile[]> {
  const found: MachineFile[] = [];
  let left = MAX_BYTES;
  for (const { source: given, path } of (settingsOf(config).files ?? []).map(splitFilePair)) {
    const source = localPathOf(config, given, 'userData', 'files');
    const isFolder = (await files.stat(source))?.type === 'folder';
    const below = isFolder ? await filesBelow(files, source) : [source];
    if (below.length === 0) throw invalidConfig([`${source} is an empty folder`], 'Check --file.');
    for (const file of below) {
      const content = await files.readBytes(file, left + 1);
      if (!content) throw invalidConfig([`${file} does not exist`], 'Check the part of --file before the colon.');
      if ((left -= content.length) < 0)
        throw invalidConfig([`${file}: the files are larger than 8 MiB`], 'Check --file.');
      const name = isFolder ? `/${relative(source, file)}` : path.endsWith('/') ? basename(file) : '';
      found.push({ path: normalize(path + name), content, isProgram: !!((await files.stat(file))!.mode & 0o100) });
    }
  }
  return found;
}

/** Checks the add-ons, and gives their files and their paths on the machine. */
export async function readAddonFiles(files: Files, config: Config): Promise<{ paths: string[]; files: MachineFile[] }> {
  const all = addonPathsOf(config);
  const sources = await readAddonSources(
    files,
    all.filter((path) => !isInImage(config, path)),
  );
  parseAddons(sources);
  const moved = (addon: string, path: string): string => `${ADDONS_FOLDER}/${relative(dirname(addon), path)}`;
  return {
    paths: all.map((path) => (isInImage(config, path) ? path : moved(path, path))),
    files: sources.flatMap((addon) =>
      addon.files.map(({ path, text }) => ({ path: moved(addon.path, path), content: text })),
    ),
  };
}

/** Only the cluster's own CA is a must, since the pin is of that one. `init` makes the others if they are missing. */
export async function readCaFiles(files: Files, config: Config): Promise<MachineFile[]> {
  const { ca } = settingsOf(config);
  if (ca === undefined) return [];
  const folder = localPathOf(config, ca, 'userData', 'ca');
  const { certificatesDir } = withDefaults(config.documents.ClusterConfiguration ?? {}, '');
  const found: MachineFile[] = [];
  for (const { file } of Object.values(AUTHORITIES)) {
    const { certificate, key } = await readAuthority(`${folder}/${file}`, files);
    if (!certificate && !key && file !== 'ca') continue;
    const missing = `${folder}/${file}.${certificate ? 'key' : 'crt'}`;
    const hint = certificate
      ? 'Put that key back. An external CA goes along with --file.'
      : `Run 'nodeboot certs ca --out ${folder}'.`;
    if (!certificate || !key) throw invalidConfig([`${missing} does not exist`], hint);
    const stem = `${certificatesDir}/${file}`;
    found.push({ path: `${stem}.key`, content: key }, { path: `${stem}.crt`, content: certificate });
  }
  return found;
}
