import type { Resource } from '../engine/resource.ts';
import type { Files } from '../host/files.ts';
import { isWrittenByNodeboot } from '../kubelet/configuration.render.ts';
import { fileResource, resource } from '../registry/kinds.ts';
import { CONTAINERD_CONFIG, CONTAINERD_UNIT } from '../support/paths.ts';
import { CONTAINERD_ENV_FILE, CONTAINERD_PRESET, isUnedited } from './containerd-files.render.ts';
import { CONTAINERD_WANTED } from './containerd.observe.ts';
import { containerdService } from './install.render.ts';
import { SOFTWARE } from './software.ts';
import { findReplaced, readOwnLinks } from './store.observe.ts';
import { STORES, linksOf } from './store.ts';

export const readReplacedPrograms = async (files: Files): Promise<string[]> =>
  (await Promise.all(SOFTWARE.map((name) => findReplaced(files, name)))).flat();

export const readInstalledLinks = async (files: Files): Promise<string[]> =>
  (await Promise.all(SOFTWARE.map((name) => readOwnLinks(files, name)))).flat().map(({ path }) => path);

/** The software that nodeboot has installed, in the order in which it came to be. An edited file is the user's. */
export async function readSoftwareFootprint(files: Files): Promise<Resource[]> {
  const having = async (paths: string[], isOwn: (text: string) => boolean): Promise<string[]> => {
    const texts = await Promise.all(paths.map((path) => files.read(path)));
    return paths.filter((_, index) => isOwn(texts[index] ?? ''));
  };
  const links = await readInstalledLinks(files);
  const units = await having([CONTAINERD_UNIT, CONTAINERD_PRESET], isWrittenByNodeboot);
  const hasUnit = units.includes(CONTAINERD_UNIT);
  const goes = hasUnit || linksOf('containerd').some((link) => links.includes(link));
  // A containerd that stays needs its config.
  const configs = goes ? await having([CONTAINERD_CONFIG, CONTAINERD_ENV_FILE], isUnedited) : [];
  const own = [...links, ...units, ...(hasUnit ? [CONTAINERD_WANTED] : []), ...configs];
  const names = ['\\.drafts'];
  for (const name of SOFTWARE) if ((await findReplaced(files, name)).length === 0) names.push(name);
  return [
    ...STORES.map((store) => resource('contents', store, { names: `^(${names.join('|')})$`, asOne: true })),
    ...(hasUnit ? [resource('unit-reload', 'systemd/containerd', { units: [] })] : []),
    ...own.map((path) => fileResource({ path, absent: true })),
    ...(goes ? [containerdService([])] : []),
  ];
}
