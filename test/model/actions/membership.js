// The commands that make a cluster, and that put hosts in it or take them out.
import { TOKEN } from '../../helpers/fake-cluster.js';
import { CERTIFICATE_KEY, ENDPOINT } from '../../helpers/fake-control-plane.js';
import { nodeIn } from '../../helpers/fake-rollout.js';
import { resultOf } from '../../helpers/fake-upgrade.js';
import { pinsOf } from '../../../src/pki/inspect.ts';
import { noteBackups } from '../backups.js';
import { isNode, writeConfig } from '../hosts.js';
import { differences, parseSettings, runningSettings } from '../settings.js';
import { endCluster, leave } from '../site.js';

const UPLOAD = `--upload-certs --certificate-key ${CERTIFICATE_KEY}`;

/** On cp1, after an edit of its config file if there are words. It makes a cluster where there is none. */
export const init = {
  // With no quorum behind the endpoint, a fresh host cannot know of the cluster.
  hosts: (site) =>
    site.present().filter((host) => host.name === 'cp1' && (host.isMember || !site.cluster || site.mustServe()[0])),
  weight: (site) => (site.hosts.cp1.isMember ? (site.past.at(-1) === 'rollout' ? 20 : 8) : 30),
  words: (site, host) =>
    host.isMember
      ? { '': 6, 'encrypt=on': 2, 'encrypt=on bad=on': 2, 'encrypt=off': 2, 'ttl=3h': 1, 'etcd=7000': 1, 'bad=on': 1 }
      : { '': 1 },
  changes: 30,
  stopsPods: true,
  async prepare(site, host, words) {
    const { bad, ...rest } = site.fileSettings;
    const file = (site.fileSettings = { ...rest, ...parseSettings(words) });
    if (bad || words.length > 0) writeConfig(host, file);
    const { isMember, appliedFile } = host;
    const [stored, running] = [await site.stored(), runningSettings(host)];
    return {
      line: `init --token ${TOKEN}`,
      mustFinish: !isMember,
      ended(result) {
        if (result?.exitCode !== 0) return void (result?.changed !== false && (host.appliedFile = undefined));
        Object.assign(host, { isMember: true, appliedFile: file });
        site.cluster ??= { name: `c${++site.clustersMade}`, secrets: new Map(), writes: 0, revisions: new Map() };
      },
      // What the operator has changed in the file is so, and the rest is as the cluster or the host had it.
      unmet: () =>
        Object.entries(runningSettings(host)).flatMap(([name, value]) => {
          const isEdited = !isMember || (appliedFile && file[name] !== appliedFile[name]);
          const kept = [stored?.[name], running[name], ...(appliedFile ? [] : [file[name]])];
          if (isEdited) return differences(host.name, { [name]: value }, file);
          return kept.includes(value) ? [] : differences(host.name, { [name]: value }, running);
        }),
    };
  },
};

/** A node that is one already runs it again. */
export const join = {
  hosts: (site) =>
    site.mustServe().length === 0
      ? []
      : site.present().filter((host) => !host.outage && !(host.isMember && host.name === 'cp1')),
  weight: (site) => (site.present().some((host) => host.isControlPlane && !host.isMember) ? 15 : 3),
  changes: 40,
  async prepare(site, host) {
    const [first, { isMember }] = [site.mustServe()[0], host];
    const pin = pinsOf(first.read('/etc/kubernetes/pki/ca.crt'))[0];
    if (!isMember && isNode(host)) await resultOf(host, 'reset --force --discard-etcd-data');
    if (!isMember && host.isControlPlane) await resultOf(first, `init phase upload-certs ${UPLOAD}`);
    const role = host.isControlPlane ? ` --control-plane --certificate-key ${CERTIFICATE_KEY}` : '';
    return {
      line: `join ${ENDPOINT} --token ${TOKEN} --discovery-token-ca-cert-hash ${pin}${role}`,
      mustFinish: !isMember,
      ended: (result) => void (host.isMember ||= result?.exitCode === 0),
      unmet: async () => (isMember ? [] : differences(host.name, runningSettings(host), await site.stored())),
    };
  },
};

/** The last control plane's ends the cluster, whose data must outlive that unless the words say `discard`. */
export const reset = {
  hosts: (site) => site.members().filter(({ outage }) => !outage),
  weight: (site) => (site.controlPlanes().length === 1 ? 6 : 3),
  words: (site, host) => (host.isControlPlane ? { '': 1, discard: 1 } : { '': 1 }),
  changes: 30,
  runsBesideOthers: true,
  prepare(site, host, words) {
    const discards = words.includes('discard');
    const isLast = site.controlPlanes().every((other) => other === host);
    if (discards) host.isMember = false;
    let lost = [];
    return {
      line: `reset --force${discards ? ' --discard-etcd-data' : ''}`,
      mustFinish: true,
      async ended({ exitCode }) {
        if (exitCode !== 0) return void (host.isMember = isNode(host));
        if (isLast && !discards) lost = await withoutCopy(site, host);
        leave(host);
        if (isLast) endCluster(site);
      },
      unmet: () => [...lost, ...(isNode(host) || host.pods.running('etcd') ? [`${host.name} is still a node`] : [])],
    };
  },
};

/** Of a node that is gone, or by mistake of one that lives, by name or by address. */
export const remove = {
  hosts: (site) => (Object.keys(site.hosts).length > 2 || site.hosts.w1.isMember ? site.mustServe() : []),
  weight: (site) => (Object.values(site.hosts).some((host) => host.isControlPlane && !host.isMember) ? 12 : 1),
  words: (site, host) =>
    Object.fromEntries(
      Object.values(site.hosts)
        .filter((other) => other !== host)
        .map(({ name, isMember, isControlPlane }) => [name, isControlPlane && !isMember ? 8 : 1]),
    ),
  changes: 5,
  keepsNoHistory: true,
  prepare: (site, host, [name]) => ({
    line: `remove ${name} --yes`,
    // A host that the operator has stopped cannot be told from a dead one.
    ended() {
      const removed = site.hosts[name];
      if (removed.outage && !host.members()?.includes(name)) leave(removed);
    },
    unmet: async () =>
      nodeIn(await host.api(), name) || host.members().includes(name) ? [`${name} is still in the cluster`] : [],
  }),
};

/** Says so unless a backup, or etcd's data that was set aside, has every Secret. */
async function withoutCopy(site, host) {
  const { name, secrets, etcd } = site.cluster;
  const isBackedUp = (await noteBackups(site)).some((backup) =>
    [...secrets.keys()].every((key) => backup.secrets.has(key)),
  );
  const isSetAside = Object.entries(host.tree()).some(
    ([path, text]) => path.endsWith('/db') && text.startsWith(etcd.id),
  );
  return isBackedUp || isSetAside ? [] : [`no copy of the data of ${name} is left`];
}
