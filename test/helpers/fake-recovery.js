// A cluster of fake machines that has a backup, and what happens to its machines.
import { readFileSync, writeFileSync } from 'node:fs';
import { JOINABLE, fakeWorld } from './fake-control-plane.js';
import { succeed } from './fake-upgrade.js';

export const BACKUP = '/srv/cluster.tar';
export const ENCRYPTION = '/etc/kubernetes/encryption/config.yaml';
export const marker = (name) => `/api/v1/namespaces/default/configmaps/${name}`;

export const WITH_ENCRYPTION = {
  apiServer: {
    extraArgs: [{ name: 'encryption-provider-config', value: '/enc/config.yaml' }],
    extraVolumes: [{ name: 'enc', hostPath: '/etc/kubernetes/encryption', mountPath: '/enc', pathType: 'Directory' }],
  },
};

/** The cluster has the object `before` when the backup is taken, and gets `after` later. */
export async function backedUp(t, { given = JOINABLE, files, settings, documents } = {}) {
  const world = fakeWorld(t);
  const cp1 = await world.machine('cp1', {
    files: { [ENCRYPTION]: 'key: first\n', '/srv/': '', ...files },
    ...settings,
  });
  await cp1.init(given, { ClusterConfiguration: WITH_ENCRYPTION, ...documents });
  await world.settle();
  (await cp1.api()).put(marker('before'), { metadata: { name: 'before' } });
  await succeed(cp1, `backup ${BACKUP}`);
  (await cp1.api()).put(marker('after'), { metadata: { name: 'after' } });
  return { world, cp1, bytes: readFileSync(cp1.root + BACKUP) };
}

export const markersOf = async (machine) =>
  (await machine.api())?.list('/api/v1/namespaces/default/configmaps').map(({ metadata }) => metadata.name);

/** Switches a machine off for good. */
export async function lose(machine) {
  await (await machine.context().host.initSystem()).stop('kubelet');
  for (const { id } of await machine.pods.cri.listSandboxes()) await machine.pods.cri.removeSandbox(id);
  Object.assign(machine, { isCutOff: true, addresses: [] });
}

export async function withBackup(world, name, bytes, settings) {
  const machine = await world.machine(name, { files: { '/srv/': '' }, ...settings });
  writeFileSync(machine.root + BACKUP, bytes);
  return machine;
}
