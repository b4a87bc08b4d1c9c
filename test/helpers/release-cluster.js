// A whole cluster as an earlier release left it: cp1, w1 and etcd's objects. Each entry of a fixture stands under a line
// with its place, path and mode. `done.txt` has all of them, and every other fixture has those that differ from it.
import { createHash } from 'node:crypto';
import { chmodSync, copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { pass } from './fake-clock.js';
import { fakeWorld } from './fake-control-plane.js';
import { BACKUP } from './fake-recovery.js';

/** Starts the cluster on the fixture's files, with the release's backup at `BACKUP`. No daemon runs yet. */
export async function releaseCluster(t, release, name) {
  const fileOf = (file) => new URL(`../fixtures/${release}/${file}`, import.meta.url);
  const entries = readEntries(['done', name].map((fixture) => fileOf(`${fixture}.txt`)));
  const world = fakeWorld(t);
  // A fixture holds neither the kernel's settings nor empty folders.
  const files = { '/proc/sys/net/ipv4/ip_forward': '1\n', '/etc/kubernetes/manifests/': '', '/srv/': '' };
  const settings = { kubeletVersion: '1.32.3', files };
  const hosts = { cp1: await world.machine('cp1', settings), w1: await world.machine('w1', settings) };

  const objects = entries.filter(({ place }) => place === 'etcd').map(({ path, text }) => [path, JSON.parse(text)]);
  await makeEtcdData(hosts.cp1, objects);
  for (const entry of entries.filter(({ place }) => place !== 'etcd')) await putFile(hosts[entry.place], entry);
  copyFileSync(fileOf('backup.tar'), hosts.cp1.root + BACKUP);

  await pass(1000);
  for (const machine of world.machines) {
    const initSystem = await machine.context().host.initSystem();
    await initSystem.enable('kubelet');
    await initSystem.restart('kubelet');
  }
  await world.settle();
  return { world, ...hosts };
}

function readEntries(files) {
  const entries = new Map();
  for (const file of files) {
    const found = readFileSync(file, 'utf8').matchAll(/^==> (\w+):(\S+) (\w+)\n([^]*?)\n<==$/gm);
    for (const [, place, path, mode, text] of found) entries.set(place + path, { place, path, mode, text });
  }
  return [...entries.values()].filter(({ mode }) => mode !== 'absent');
}

async function makeEtcdData(machine, objects) {
  const [folder, peerUrl] = ['/var/lib', 'https://10.0.0.11:2380'];
  const data = Buffer.from(JSON.stringify(objects));
  await machine.disk.makeFolder(folder, 0o755);
  writeFileSync(`${machine.root}${folder}/snapshot`, Buffer.concat([data, createHash('sha256').update(data).digest()]));
  const flags = [`--name=cp1`, `--initial-cluster=cp1=${peerUrl}`, `--initial-advertise-peer-urls=${peerUrl}`];
  const command = ['etcdutl', 'snapshot', 'restore', `${folder}/snapshot`, `--data-dir=${folder}/etcd`, ...flags];
  const error = await machine.world.etcd.runTool(machine, { image: 'etcd:3.5.21-0', command, folder });
  if (error) throw new Error(error);
  machine.remove(`${folder}/snapshot`);
}

async function putFile(machine, { path, mode, text }) {
  if (path.startsWith('/var/lib/nodeboot/')) await machine.disk.makeFolder('/var/lib/nodeboot', 0o700);
  mkdirSync(dirname(machine.root + path), { recursive: true });
  if (mode === 'link') return symlinkSync(text, machine.root + path);
  machine.write({ [path]: text });
  chmodSync(machine.root + path, mode);
}
