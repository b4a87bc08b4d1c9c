// The third invariant: each cluster's last sound backup exists. The model judges a backup by itself, not as nodeboot does.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { isUnfinished } from './hosts.js';
import { DISKS, unmountedPath } from './mounts.js';

const FOLDERS = ['/srv', DISKS.backups, unmountedPath('backups')];

export async function checkBackups(site) {
  const onDisk = await noteBackups(site);
  const last = new Map(site.backups.filter(({ isSound }) => isSound).map((backup) => [backup.cluster, backup]));
  for (const [cluster, backup] of last)
    if (!onDisk.includes(backup)) site.fail(`${backup.place}, the last sound backup of ${cluster.name}, is gone`);
}

/** Adds the backups that are new to `site.backups`, and gives all that are on any host's disks now. */
export async function noteBackups(site) {
  const found = [];
  for (const host of site.world.machines)
    for (const path of FOLDERS.flatMap((folder) => archivesIn(host, folder))) {
      const bytes = readFileSync(host.root + path);
      if (!createHash('sha256').update(bytes.subarray(0, -32)).digest().equals(bytes.subarray(-32))) continue;
      const known = site.backups.find((backup) => backup.bytes.equals(bytes));
      found.push(known ?? (await addBackup(site, host, path, bytes)));
    }
  return found;
}

async function addBackup(site, host, path, bytes) {
  const place = `${host.name}:${path.replace(/\d{8}T\d{6}Z/, 'TIME')}`;
  if (host.missingDisk === 'backups' && path.startsWith(DISKS.backups))
    site.fail(`${place} was written to the root disk, where the mount will hide it`);
  const { cluster } = site;
  const text = bytes.toString('latin1');
  const secrets = new Map([...(cluster?.secrets ?? [])].filter(([name]) => text.includes(`/secrets/${name}"`)));
  const hasKeys = [...secrets.values()].every((key) => !key || host.keys.has(key));
  const isSound = secrets.size > 0 && hasKeys && !isUnfinished(host) && !host.outage && site.mustServe().length > 0;
  site.backups.push({ place, bytes, cluster, secrets, keys: new Set(host.keys), isSound });
  return site.backups.at(-1);
}

const archivesIn = ({ root }, folder) =>
  (existsSync(root + folder) ? readdirSync(root + folder, { recursive: true }) : [])
    .filter((name) => /(^|\/)[^./][^/]*\.tar$/.test(name))
    .sort()
    .map((name) => `${folder}/${name}`);
