// The commands that copy a cluster's data, and that bring a copy back.
import { writeFileSync } from 'node:fs';
import { readableSecrets } from '../../helpers/fake-secrets.js';
import { resultOf } from '../../helpers/fake-upgrade.js';
import { unreadable } from '../data.js';
import { cutOffIf } from '../power.js';
import { endCluster, leave } from '../site.js';

const [BACKUP, COPY] = ['/srv/cluster.tar', '/root/copy.tar'];

/** Always to the same file, as from cron. */
export const backup = {
  hosts: (site) => site.controlPlanes(),
  weight: () => 3,
  words: (site) => ({ '': 2, 'cut-off': site.mustServe().length > 2 ? 2 : 0 }),
  changes: 2,
  keepsNoHistory: true,
  prepare(site, host, words) {
    const names = [...site.cluster.secrets.keys()];
    return {
      line: `backup ${BACKUP}`,
      ended: cutOffIf(host, words),
      unmet: () =>
        names.every((name) => host.read(BACKUP).includes(`/${name}"`)) ? [] : ['the backup lacks a Secret'],
    };
  },
};

/** Of the last backup, which may be `cut` short. */
export const verify = {
  hosts: (site) => (site.backups.length > 0 ? site.present().filter(({ isControlPlane }) => isControlPlane) : []),
  weight: () => 1,
  words: () => ({ '': 1, cut: 1 }),
  keepsNoHistory: true,
  prepare(site, host, words) {
    const { bytes, isSound } = site.backups.at(-1);
    writeFileSync(host.root + COPY, words.includes('cut') ? bytes.subarray(0, -600) : bytes);
    return {
      line: `backup verify ${COPY}`,
      unmet: ({ sound }) => [
        ...(words.includes('cut') ? ['the file is cut short'] : []),
        ...(isSound && !sound ? ['it calls a sound backup doubtful'] : []),
      ],
    };
  },
};

/**
 * Of the `first` or the `last` sound backup. As the manual says, the other control planes are reset first, unless the
 * operator is `hasty`. With `failing`, the tool that makes the data exits.
 */
export const restore = {
  hosts: (site) => site.present().filter((host) => host.isControlPlane && !host.outage && soundBackups(site)[0]),
  weight: (site) => (site.cluster ? (site.controlPlanes().length > 2 ? 3 : 7) : 15),
  words: (site) => ({ last: 2, first: 3, 'last failing': 2, 'last hasty': site.controlPlanes().length > 1 ? 4 : 0 }),
  changes: 30,
  async prepare(site, host, words) {
    const source = soundBackups(site).at(words.includes('first') ? 0 : -1);
    writeFileSync(host.root + COPY, source.bytes);
    const others = site.controlPlanes().filter((other) => other !== host);
    // With another member alive, a restore would make a second cluster, and the client is to notice that.
    const isHasty = words.includes('hasty') && others.some(({ outage }) => !outage);
    site.isRestoring = !isHasty;
    for (const other of isHasty ? [] : others) {
      await resultOf(other, 'reset --force --discard-etcd-data');
      leave(other);
    }
    if (site.controlPlanes().length === 0) endCluster(site);

    const [{ podError }, earlier] = [host, new Map(site.cluster?.secrets)];
    if (words.includes('failing'))
      host.podError = (name, args) => (/^etcd(utl|ctl)$/.test(args[0]) ? 'Error: no space left' : podError(name, args));
    return {
      line: `restore ${COPY} --again --yes`,
      mustFinish: true,
      change: { secrets: earlier },
      async ended({ exitCode }) {
        host.podError = podError;
        if (exitCode === 0 && !isHasty) takeUp(site, host, source);
        await site.settle();
        const later = [...earlier.keys()].filter((name) => !source.secrets.has(name));
        this.kept = (await readableSecrets(host))?.filter((name) => later.includes(name)) ?? [];
        site.isRestoring = false;
      },
      async unmet() {
        if (isHasty) return ['another member of the old cluster lives'];
        return [...(await unreadable(host, source.secrets)), ...this.kept.map((name) => `${name} is still there`)];
      },
    };
  },
};

/** A node is given its own cluster's backups, and a fresh host those of any cluster while there is none. */
const soundBackups = (site) =>
  site.backups.filter(({ isSound, cluster }) => isSound && cluster === (site.cluster ?? cluster));

/** From now on the backup's cluster is the present one, with the Secrets that it had then. */
function takeUp(site, host, { cluster, secrets, keys }) {
  site.cluster = Object.assign(cluster, { secrets: new Map(secrets), etcd: host.pods.running('etcd').cluster });
  Object.assign(host, { isMember: true, keys: new Set(keys), appliedFile: undefined });
}

/** `restore --keep-data`, which is for a cluster that has lost its quorum, and must lose nothing. */
export const recover = {
  hosts: (site) => site.controlPlanes().filter(({ outage }) => !outage),
  weight: (site) => (site.mustServe().length === 0 ? 30 : 1),
  changes: 30,
  prepare(site, host) {
    const others = site.controlPlanes().filter((other) => other !== host);
    const hadQuorum = site.mustServe().length > 0;
    return {
      line: 'restore --keep-data --yes',
      mustFinish: true,
      ended({ exitCode }) {
        if (exitCode !== 0 || hadQuorum) return;
        site.cluster.etcd = host.pods.running('etcd').cluster;
        others.forEach(leave);
      },
      unmet: () => unreadable(host, site.cluster.secrets),
    };
  },
};
