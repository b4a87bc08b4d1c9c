import { stringify } from 'smol-toml';
import type { Run } from '../../engine/run.ts';
import type { Files } from '../../host/files.ts';
import { digString } from '../../support/data.ts';
import { readCrioSetting, readToml } from '../cgroup-driver.observe.ts';
import type { RuntimeSetup } from './containerd.observe.ts';
import { CRIO_AUTH_FILE, CRIO_DROP_IN, CRIO_REGISTRIES, MARK, blocked, crioCaPath } from './places.ts';
import { ANY_REGISTRY, type Endpoint, type Registries, mirrorsOf, upstreamOf } from './registries.ts';

/** CRI-O finds the CA and the login of each server by its host, so a login reaches no other. */
export async function setUpCrio({ host: { target } }: Run, registries: Registries): Promise<RuntimeSetup> {
  if (registries[ANY_REGISTRY])
    throw blocked('CRI-O has no mirror for all registries', 'In `registries`, name each registry in place of "*".');
  const endpoints = Object.keys(registries).map((host) => upstreamOf(registries, host));
  const registry = endpoints
    .map(({ host }) => ({ prefix: host, location: host, mirror: mirrorsOf(registries, host).map(mirrorTable) }))
    .filter(({ mirror }) => mirror.length > 0);
  await requireUnclaimed(
    target,
    registry.map(({ prefix }) => prefix),
  );
  return {
    files: [
      ...endpoints.flatMap(({ host, ca }) => (ca ? { path: crioCaPath(host), content: ca } : [])),
      ...(registry.length > 0 ? [{ path: CRIO_DROP_IN, content: `${MARK}${stringify({ registry }).trim()}\n` }] : []),
    ],
    auth: { path: (await readCrioSetting(target, 'image', 'global_auth_file')) || CRIO_AUTH_FILE, endpoints },
  };
}

function mirrorTable({ host, origin, root }: Endpoint): object {
  if (!/^\/v2(\/|$)/.test(root))
    throw blocked(`CRI-O cannot use the mirror ${origin}${root}`, 'Name one that serves its API at /v2.');
  return { location: host + root.slice('/v2'.length), ...(origin.startsWith('http:') && { insecure: true }) };
}

/** Of two tables with one prefix, only the later counts, and the other may be the one that blocks the registry. */
async function requireUnclaimed(files: Files, hosts: string[]): Promise<void> {
  const dropIns = (await files.list(`${CRIO_REGISTRIES}.d`)).map((name) => `${CRIO_REGISTRIES}.d/${name}`);
  for (const path of [CRIO_REGISTRIES, ...dropIns].filter((name) => name.endsWith('.conf'))) {
    if (path === CRIO_DROP_IN && (await files.read(path))?.startsWith(MARK)) continue;
    const tables = [(await readToml(files, path))?.registry].flat();
    const prefixes = tables.map((table) => digString(table, 'prefix') || digString(table, 'location'));
    const claimed = hosts.find((host) => path === CRIO_DROP_IN || prefixes.includes(host));
    const hint = 'Take them out there, or take the mirrors out of `registries`.';
    if (claimed) throw blocked(`${path} has settings for ${claimed} that nodeboot did not write`, hint);
  }
}
