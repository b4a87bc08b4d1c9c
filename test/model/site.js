// All that one sequence runs on: the hosts, and the model's own account of the cluster.
import { pass } from '../helpers/fake-clock.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';
import { editNode } from '../helpers/fake-rollout.js';
import { addHost } from './hosts.js';
import { storedSettings } from './settings.js';

const WAIT_MS = 360_000;

export async function createSite(t, names) {
  const site = {
    world: fakeWorld(t),
    hosts: {},
    /** `{ name, secrets }`: the Secrets that it has acknowledged, each with the key that it is encrypted with. */
    cluster: undefined,
    clustersMade: 0,
    /** Every backup that has been seen, oldest first. */
    backups: [],
    /** Those of cp1's config file. */
    fileSettings: {},
    /** The names of the actions so far. */
    past: [],
    /** While a restore is asked for, either the old data or the backup's may be served. */
    isRestoring: false,
    /** The first invariant that was broken. */
    failure: undefined,
    fail: (...problems) => void (site.failure ??= problems[0]),

    /** The hosts that have power. */
    present: () => Object.values(site.hosts).filter(({ outage }) => outage !== 'lost'),
    members: () => site.present().filter(({ isMember }) => isMember),
    controlPlanes: () => site.members().filter(({ isControlPlane }) => isControlPlane),
    /** The control planes that must serve: all that the operator has not stopped, if those have a quorum. */
    mustServe() {
      const running = site.controlPlanes().filter(({ outage }) => !outage);
      const voters = site.cluster?.etcd?.members.filter(({ isLearner }) => !isLearner) ?? [];
      return running.length > voters.length / 2 ? running : [];
    },
    /** The cluster's objects, if any API server gives them. */
    api: async () => (await Promise.all(site.controlPlanes().map((host) => host.api()))).find(Boolean),
    stored: async () => [await site.api()].map((api) => api && storedSettings(api))[0],
    settle: () => settle(site),
  };
  for (const name of names) await addHost(site, name);
  t.teardown(async () => {
    for (const { daemon } of site.world.machines) (daemon.stop(), await daemon.idle());
  });
  return site;
}

/** Waits until no daemon or kubelet is at work, and every control plane that must serve does; or else for six minutes. */
async function settle(site) {
  const isQuiet = async () =>
    site.present().every(({ kubelet, pods }) => !kubelet.pid || !pods.isBusy()) &&
    (await Promise.all(site.mustServe().map((host) => host.api()))).every(Boolean);
  const end = Date.now() + WAIT_MS;
  do {
    await pass(1500);
    for (const { daemon } of site.present()) await daemon.idle();
  } while (!site.failure && Date.now() < end && !(await isQuiet()));
  await markSilentNodes(site);
}

/** As the node controller. */
async function markSilentNodes(site) {
  const api = await site.api();
  for (const { metadata, status } of api?.list('/api/v1/nodes') ?? []) {
    const isSilent = !site.hosts[metadata.name]?.kubelet.pid && status.conditions[0].status !== 'Unknown';
    if (isSilent) editNode(api, metadata.name, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
  }
}

/** The model forgets what it knew of a host as a node. */
export const leave = (host) => Object.assign(host, { isMember: false, keys: new Set(), appliedFile: undefined });

export function endCluster(site) {
  Object.values(site.hosts).forEach(leave);
  site.cluster = undefined;
}
