// What happens to hosts without a command: the daemon's reconciles, edits, reboots and losses.
import { pass as wait, skip } from '../../helpers/fake-clock.js';
import { comeDue } from '../../helpers/fake-ha.js';
import { addHost, writeConfig } from '../hosts.js';
import { boot, cutOffIf, powerOff } from '../power.js';
import { parseSettings } from '../settings.js';
import { endCluster, leave } from '../site.js';

const HOUR_MS = 3_600_000;

/** An hour later, when a backup is due. Before it, certificates may come `due`, or a kubelet's file may `drift`. */
export const pass = {
  hosts: (site) => site.controlPlanes(),
  weight: (site) => (site.present().some(({ missingDisk }) => missingDisk) ? 30 : 6),
  words: (site, host) => ({
    '': 2,
    drift: 2,
    due: site.mustServe().includes(host) ? 2 : 0,
    'cut-off': site.mustServe().length > 2 ? 2 : 0,
  }),
  runsBesideOthers: true,
  keepsNoHistory: true,
  async prepare(site, host, words) {
    if (words.includes('due')) await comeDue(host).then(() => (host.lastChange = undefined), allowRefusal);
    if (words.includes('drift')) host.write({ '/etc/sysctl.d/90-nodeboot.conf': '# edited\n' });
    skip(HOUR_MS);
    // The kubelets renew their Leases.
    await wait(1500);
    return {
      run: async () => [await host.daemon.pass()].map(({ error }) => ({ exitCode: error?.exitCode ?? 0, error }))[0],
      ended: cutOffIf(host, words),
      unmet: () => [],
    };
  },
};

// A host with an unfinished run renews nothing.
const allowRefusal = (error) => (error.exitCode > 1 ? undefined : Promise.reject(error));

/** The daemon is killed before this change of the next pass that has as many, such as its turn in a rollout. */
export const doom = {
  hosts: (site) => site.members(),
  weight: () => 2,
  words: () => ({ 2: 1, 5: 1, 9: 1, 14: 1, 20: 1 }),
  prepare: (site, host, [moment]) => void (host.daemon.diesAt = Number(moment)),
};

/** Of cp1's config file, which the daemon notices and only `init` applies. */
export const edit = {
  hosts: (site) => site.present().filter(({ name }) => name === 'cp1'),
  weight: () => 2,
  words: () => ({ 'encrypt=on': 1, 'encrypt=off': 1, 'audit=on': 1, 'ttl=4h': 1, 'ttl=off': 1 }),
  prepare(site, host, words) {
    site.fileSettings = { ...site.fileSettings, ...parseSettings(words) };
    writeConfig(host, site.fileSettings);
  },
};

/** The disk that the words name, `etcd` or `backups`, fails to mount until the next reboot. */
export const reboot = {
  hosts: (site) => site.controlPlanes(),
  weight: (site) => (site.present().some(({ missingDisk }) => missingDisk) ? 25 : 5),
  words: (site) => (site.present().some(({ missingDisk }) => missingDisk) ? { '': 1 } : { '': 1, etcd: 2, backups: 2 }),
  async prepare(site, host, [disk]) {
    host.outage = 'reboot';
    await powerOff(host);
    await boot(host, disk);
    await wait(5000);
    host.outage = disk === 'etcd' ? 'disk' : undefined;
  },
};

/** The machine is lost for good, and a fresh one gets its name and its config. */
export const replace = {
  hosts: (site) => site.controlPlanes(),
  weight: (site) => (site.controlPlanes().length > 2 ? 6 : 1),
  async prepare(site, host) {
    leave(Object.assign(host, { outage: 'lost', isCutOff: true }));
    await powerOff(host);
    await addHost(site, host.name);
    if (site.controlPlanes().length === 0) endCluster(site);
  },
};
