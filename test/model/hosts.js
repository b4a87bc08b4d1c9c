// The fake machines of a sequence, with what the operator puts on each and what the model knows of it.
import { existsSync, readFileSync } from 'node:fs';
import { configText } from '../helpers/config-text.js';
import { PACKAGE } from '../helpers/fake-balanced.js';
import { ENDPOINT } from '../helpers/fake-control-plane.js';
import { ENCRYPTION_FILE, encryptionConfig } from '../helpers/fake-secrets.js';
import { createDaemon } from './daemon.js';
import { inOrder } from './determinism.js';
import { DISKS, addDisks } from './mounts.js';
import { AUDIT_FOLDER, OLD_VERSION, documentsOf } from './settings.js';

export const KEY = 'first';
export const BACKUP_SCHEDULE = { folder: `${DISKS.backups}/nodeboot`, interval: '1h', keep: 1 };

/** A new machine, which takes the place of any other of its name. Names that begin with "cp" are control planes. */
export async function addHost(site, name) {
  const isControlPlane = name.startsWith('cp');
  const files = { [ENCRYPTION_FILE]: encryptionConfig(KEY), [`${AUDIT_FOLDER}/`]: '', '/srv/': '', '/root/': '' };
  const host = await site.world.machine(name, { kubeletVersion: OLD_VERSION, files: isControlPlane ? files : {} });
  site.hosts[name] = Object.assign(host, {
    name,
    isControlPlane,
    /** A command has made it a node of the present cluster, and none has taken it out. */
    isMember: false,
    /** What the operator, and not nodeboot, has done to stop it. */
    outage: undefined,
    /** The encryption keys that its API server has served with. */
    keys: new Set(),
    has: (path) => existsSync(host.root + path),
    daemon: createDaemon(host, (error) => site.fail(`The daemon of ${name} has a bug: ${error.stack}`)),
  });
  host.write(PACKAGE);
  orderDisk(host);
  if (isControlPlane) (addDisks(host), writeConfig(host, site.fileSettings));
  return host;
}

/** /etc/nodeboot/config.yaml. As with the example for high availability, cp1's has the ClusterConfiguration. */
export function writeConfig(host, settings) {
  const cluster = { controlPlaneEndpoint: ENDPOINT, encryptionAlgorithm: 'ECDSA-P256' };
  const Cluster = host.name === 'cp1' && { ...cluster, ...documentsOf(settings).Cluster };
  const text = configText({ Cluster, Nodeboot: { daemon: { backup: BACKUP_SCHEDULE } } });
  host.write({ '/etc/nodeboot/config.yaml': text });
}

export const isNode = (host) => host.has('/etc/kubernetes/kubelet.conf');

export const isUnfinished = (host) => ['', '.undoing'].some((at) => host.has(`/var/lib/nodeboot/journal${at}.json`));

/** The methods that would wait for the thread pool. */
function orderDisk({ disk, root }) {
  const { readStream } = disk;
  Object.assign(disk, {
    readBytes: inOrder(disk.readBytes),
    removeTree: inOrder(disk.removeTree),
    writeStream: inOrder(disk.writeStream),
    async *readStream(path) {
      yield* existsSync(root + path) ? [readFileSync(root + path)] : readStream(path);
    },
  });
}
