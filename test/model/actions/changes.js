// The commands that change a running cluster's settings, version or certificates, and that take a change back.
import { core, manifestText } from '../../helpers/addons.js';
import { rolloutOf } from '../../helpers/fake-rollout.js';
import { resultOf, settingsIn } from '../../helpers/fake-upgrade.js';
import { unreadable } from '../data.js';
import { NEW_VERSION, addonIn, differences, documentsOf, parseSettings, runningSettings } from '../settings.js';

const running = (hosts) => hosts.filter(({ outage }) => !outage);

/** With no words, it finishes a rollout that was killed, or brings the nodes to what the cluster stores. */
export const rollout = {
  hosts: (site) => site.mustServe(),
  weight: () => 16,
  words: () => ({
    ...{ 'encrypt=on': 6, 'encrypt=off': 1, 'audit=on': 3, 'ttl=1h': 1, 'ttl=2h': 1, 'etcd=5000': 2, 'etcd=6000': 1 },
    ...{ 'pods=100': 1, 'pods=200': 1, 'bad=on': 1, 'encrypt=on bad=on': 1, [`version=${NEW_VERSION}`]: 3, '': 1 },
  }),
  changes: 15,
  stopsPods: true,
  reachesAllNodes: true,
  async prepare(site, host, words) {
    const [asked, stored] = [parseSettings(words), await site.stored()];
    const isBare = Object.keys(asked).length === 0;
    return {
      line: isBare || asked.version ? `rollout --yes ${asked.version ?? ''}`.trim() : await lineOf(host, asked, stored),
      async unmet(result) {
        const now = await site.stored();
        const inStore = differences('the cluster', now, isBare ? {} : { ...stored, ...asked });
        return [...inStore, ...nodesWithout(site, result, isBare ? now : asked)];
      },
    };
  },
};

/** Taking a setting out takes the whole document. */
async function lineOf(host, asked, stored) {
  if (Object.values(asked).every(Boolean)) return rolloutOf(host, documentsOf(asked));
  const rest = { ...settingsIn(await host.api()), apiServer: {} };
  return rolloutOf(host, { Cluster: { ...rest, ...documentsOf({ ...stored, ...asked }).Cluster } }, '--replace --yes');
}

/** Each version of the add-on is a Service of that name, beside a ConfigMap that all share. */
export const addon = {
  hosts: (site) => site.mustServe(),
  weight: () => 4,
  words: () => ({ 'addon=a': 2, 'addon=b': 2, 'addon=off': 1 }),
  changes: 8,
  keepsNoHistory: true,
  prepare(site, host, words) {
    const asked = parseSettings(words);
    if (asked.addon)
      host.write({ '/srv/app.yaml': manifestText(core('ConfigMap', 'app'), core('Service', asked.addon)) });
    return {
      line: `rollout --yes ${asked.addon ? '--addon /srv/app.yaml' : '--remove-addon app'}`,
      unmet: async () => differences('the cluster', { addon: addonIn(await site.api()) }, asked),
    };
  },
};

/** Each node has these settings, unless the result says that it was left behind. */
const nodesWithout = (site, { nodes = [] }, settings) =>
  running(site.members())
    .filter((host) => !nodes.some(({ name, state }) => name === host.name && state === 'behind'))
    .flatMap((host) => differences(host.name, runningSettings(host), settings));

/** To the revision before the last change, or to the `first` that is kept. */
export const undo = {
  hosts: (site) => site.mustServe(),
  weight: (site) => (['rollout', 'upgrade', 'addon'].includes(site.past.at(-1)) ? 12 : 3),
  words: () => ({ '': 3, first: 1 }),
  changes: 15,
  stopsPods: true,
  reachesAllNodes: true,
  async prepare(site, host, words) {
    const revisions = new Map(site.cluster.revisions);
    const to = words.includes('first') ? (await resultOf(host, 'rollout history')).revisions?.[0].number : undefined;
    return {
      line: `rollout undo --yes${to ? ` --to ${to}` : ''}`,
      async unmet(result) {
        const [now, wanted] = [await site.stored(), revisions.get(to ?? result.rollout?.undoTo)];
        const objects = differences('the API', { addon: addonIn(await site.api()) }, result.changed ? now : {});
        // An undo of nothing, or of add-ons alone, asks nothing of a node.
        const ofNodes = !result.rollout || result.rollout.task?.addons ? [] : nodesWithout(site, result, now);
        return [...differences('the cluster', now, wanted ?? {}), ...objects, ...ofNodes];
      },
    };
  },
};

export const restart = {
  hosts: (site) => site.mustServe(),
  weight: () => 3,
  words: () => ({ etcd: 2, 'kube-apiserver': 1 }),
  changes: 10,
  stopsPods: true,
  keepsNoHistory: true,
  prepare(site, host, [component]) {
    const before = running(site.controlPlanes()).map((item) => [item, item.pods.running(component)]);
    return {
      line: `rollout restart ${component} --yes`,
      unmet: () =>
        before.flatMap(([{ name, pods }, old]) =>
          pods.running(component) === old ? `${name} kept its ${component}` : [],
        ),
    };
  },
};

export const abort = {
  hosts: (site) => site.mustServe(),
  weight: (site) => (['rollout', 'rotate'].includes(site.past.at(-1)) ? 3 : 0),
  keepsNoHistory: true,
  prepare: () => ({
    line: 'rollout abort',
    unmet: ({ rollout }) => (['running', 'paused'].includes(rollout?.phase) ? ['the rollout is not over'] : []),
  }),
};

/** `upgrade apply`, or `upgrade node`. With `failing`, the new scheduler exits. */
export const upgrade = {
  hosts: (site) => site.mustServe(),
  weight: () => 4,
  words: () => ({ apply: 2, 'apply failing': 1, node: 2 }),
  changes: 60,
  stopsPods: true,
  prepare(site, host, words) {
    const { podError } = host;
    const isNew = () => host.read('/etc/kubernetes/manifests/kube-scheduler.yaml').includes(`:v${NEW_VERSION}`);
    if (words.includes('failing') && !isNew())
      host.podError = (name, args) => (name === 'kube-scheduler' && isNew() ? 'Error: no' : podError(name, args));
    return {
      line: words.includes('node') ? 'upgrade node' : `upgrade apply ${NEW_VERSION} --yes`,
      ended: () => void (host.podError = podError),
      async unmet() {
        const stored = await site.stored();
        const inStore = words.includes('node') ? [] : differences('the cluster', stored, { version: NEW_VERSION });
        return [...inStore, ...differences(host.name, runningSettings(host), stored)];
      },
    };
  },
};

/** It takes back the operator's last change of this host, whatever the daemon has done since: a restore with its data. */
export const rollback = {
  hosts: (site) => running(site.members()),
  weight: (site) => ({ restore: 30, rollout: 8, upgrade: 8, init: 6 })[site.past.at(-1)] ?? 3,
  changes: 25,
  stopsPods: true,
  goesBack: true,
  prepare(site, host) {
    const { settings, isRollout, secrets } = host.lastChange || {};
    return {
      line: 'rollback --yes',
      ended: () => void (host.appliedFile = undefined),
      async unmet({ changed, warnings }) {
        const isKept = isRollout && differences('', (await site.stored()) ?? {}, settings).length > 0;
        return [
          ...(settings ? differences(host.name, runningSettings(host), settings) : []),
          ...(isKept && !/rollout undo/.test(warnings) ? ['it does not say that the cluster keeps the change'] : []),
          ...(secrets && changed ? await unreadable(host, secrets) : []),
        ];
      },
    };
  },
};

export const renew = {
  hosts: (site) => running(site.controlPlanes()),
  weight: (site) => (site.controlPlanes().length > 2 ? 6 : 2),
  changes: 50,
  stopsPods: true,
  runsBesideOthers: true,
  prepare(site, host) {
    const certificate = () => host.read('/etc/kubernetes/pki/etcd/server.crt');
    const [before, etcd] = [certificate(), host.pods.running('etcd')];
    return {
      line: 'certs renew all',
      unmet: () => [
        ...(certificate() === before ? ["etcd's certificate is the old one"] : []),
        ...(etcd && host.pods.running('etcd') === etcd ? ['etcd was not restarted'] : []),
      ],
    };
  },
};
