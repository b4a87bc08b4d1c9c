import type { DesiredFile } from '../../engine/files.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Files } from '../../host/files.ts';
import { fileResource, resource } from '../../registry/kinds.ts';
import { KUBELET_FOLDER, REGISTRIES_FILE, isWithin } from '../../support/paths.ts';
import { authFile } from './auth-file.render.ts';
import * as places from './places.ts';
import { type RegistriesRecord, readRegistriesRecord } from './record.ts';

type Known = Pick<RegistriesRecord, 'hostsFolder' | 'authFile'> | undefined;

/** The files that nodeboot has written for registries, as they are without them. Each shows by itself whose it is. */
export async function readRemovals(files: Files, ...known: Known[]): Promise<DesiredFile[]> {
  // A name that begins with a dot is a draft, or a journal's backup.
  const namesIn = async (folder: string): Promise<string[]> =>
    (await files.list(folder)).filter((name) => !name.startsWith('.'));
  const pathsIn = async (folder: string): Promise<string[]> =>
    (await namesIn(folder)).map((name) => `${folder}/${name}`);

  const own: string[] = [];
  for (const folder of new Set([places.HOSTS_FOLDER, ...known.flatMap((item) => item?.hostsFolder ?? [])]))
    for (const path of await pathsIn(folder))
      if (isWithin((await files.readLink(path)) ?? '', places.OWN_HOSTS_FOLDER)) own.push(path);
  for (const folder of await pathsIn(places.OWN_HOSTS_FOLDER)) own.push(...(await pathsIn(folder)));
  if ((await files.read(places.CRIO_DROP_IN))?.startsWith(places.MARK)) own.push(places.CRIO_DROP_IN);
  for (const path of (await namesIn(places.CRIO_CERTS_FOLDER)).map(places.crioCaPath))
    if (await files.lstat(path)) own.push(path);

  const removals = own.map((path): DesiredFile => ({ path, absent: true }));
  for (const path of new Set(known.flatMap((item) => item?.authFile ?? [])))
    removals.push(...authFile(path, await files.read(path), []));
  return removals;
}

/** For a reset, which takes them away from the last to the first, and empties the kubelet's folder itself. */
export async function readRegistriesFootprint(files: Files): Promise<Resource[]> {
  const record = await readRegistriesRecord(files).catch(() => undefined);
  const removals = (await readRemovals(files, record)).filter(({ path }) => !isWithin(path, KUBELET_FOLDER));
  const whole = [REGISTRIES_FILE, places.OWN_HOSTS_FOLDER].map((path): DesiredFile => ({ path, absent: true }));
  return [
    ...(removals.some(({ path }) => path === places.CRIO_DROP_IN) ? [resource('crio', 'crio', {})] : []),
    ...[...whole, ...removals.filter(({ path }) => !isWithin(path, places.OWN_HOSTS_FOLDER))].map((file) =>
      fileResource(file),
    ),
  ];
}
