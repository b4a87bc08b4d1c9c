// Clusters of fake machines whose daemons take part in rollouts.
import { createPublisher, statusAfter } from '../../src/daemon/publisher.ts';
import { rolloutCatchUp } from '../../src/rollout/catch-up.ts';
import { mergeFields } from '../../src/support/data.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { daemonPass, watchUpdates } from './commands.js';
import { configText } from './config-text.js';
import { pass } from './fake-clock.js';
import { CERTIFICATE_KEY, ENDPOINT, fakeCluster, fakeWorld, outcome } from './fake-control-plane.js';
import { fakeMirror } from './fake-mirror.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig } from './fake-secrets.js';
import { stockMachine } from './fake-stock.js';
import { configMap, succeed } from './fake-upgrade.js';

export const UPDATE_LABEL = 'node-restriction.kubernetes.io/nodeboot-rollout';
export const RECORD = configMap('nodeboot-rollout');

/**
 * As the supervisor: a pass now, and one whenever the real watch says that the node is to update or a reboot awaits its
 * proof. It publishes what each has found. A test may set `machine.onBoot`, `staysOff`, and `catchesUp`.
 */
export async function startDaemon(t, machine) {
  const end = new AbortController();
  const { connect, exit } = machine.context();
  exit();
  const publish = createPublisher(machine.disk, connect);
  let latest = new AbortController();
  let passing;
  async function reconcile() {
    const result = await outcome(machine.run((context) => daemonPass({ ...context, signal: end.signal })));
    if (end.signal.aborted) return result;
    latest.abort();
    latest = new AbortController();
    publish(statusAfter(result, machine.bootId), AbortSignal.any([end.signal, latest.signal])).catch(() => {});
    if (machine.reboots && result.daemon.dueAt < Date.now() + 5000) pass(3000, end.signal).then(update, () => {});
    return result;
  }
  const update = () => (passing = passing.then(() => end.signal.aborted || reconcile()));
  function back(names) {
    machine.back = names;
    if (machine.catchesUp && names.length > 0)
      void outcome(machine.run((context) => rolloutCatchUp({ ...context, signal: end.signal })));
  }
  t.teardown(() => end.abort());
  machine.services.nodeboot = { active: true, enabled: true };
  Object.assign(machine, {
    stopDaemon: () => end.abort(),
    /** As its unit does when the daemon has ended. */
    publishStop: () => publish('stopped', AbortSignal.timeout(5000)),
    reconcile: () => update().then(() => pass(1000)),
    isIdle: () => passing,
    reboot: () => reboot(t, machine),
  });
  const { turnWatch } = (await (passing = reconcile())).daemon;
  if (turnWatch) void watchUpdates(turnWatch, { files: machine.disk, connect }, { update, back }, end.signal);
}

async function reboot(t, machine) {
  await pass(1000);
  machine.stopDaemon();
  await machine.isIdle();
  const initSystem = await machine.run(({ host }) => host.initSystem());
  await initSystem.stop('kubelet');
  for (const { id } of await machine.pods.cri.listSandboxes()) await machine.pods.cri.removeSandbox(id);
  for (const path of ['/run/nodeboot', '/run/reboot-required']) await machine.disk.removeTree(path);
  machine.reboots = (machine.reboots ?? 0) + 1;
  await pass(30_000);
  if (machine.staysOff) return;
  machine.bootId = `${machine.root} ${machine.reboots}`;
  machine.onBoot?.();
  if (machine.kubelet.enabled) await initSystem.restart('kubelet');
  await startDaemon(t, machine);
}

export async function withDaemons(t, cluster) {
  for (const machine of cluster.world.machines) await startDaemon(t, machine);
  return { ...cluster, api: await cluster.cp1.api() };
}

/** As `fakeCluster`, with the daemons and the cluster's objects. */
export const rolloutCluster = async (t, ...names) => withDaemons(t, await fakeCluster(t, ...names));

/** Writes a file of these documents, and gives the line that rolls it out. */
export function rolloutOf(machine, documents, more = '--yes') {
  machine.write({ '/srv/settings.yaml': configText(documents) });
  return `rollout --config /srv/settings.yaml ${more}`.trim();
}

/** Carries a user's own encryption config, whose key is named "first", to the control planes. */
export function rollOutEncryption(cp) {
  cp.write({ '/srv/encryption.yaml': encryptionConfig('first') });
  const more = `--yes --file /srv/encryption.yaml:${ENCRYPTION_FILE}`;
  return succeed(cp, rolloutOf(cp, { Cluster: { apiServer: ENCRYPTING } }, more));
}

export const kubeletConfigOf = (machine) => parseYamlFields(machine.read('/var/lib/kubelet/config.yaml'));

export const maxPodsOf = ({ machines }) => machines.map((machine) => kubeletConfigOf(machine).maxPods);

export const statesOf = ({ nodes }) => nodes.map(({ name, state }) => `${name} ${state}`);

export const nodeIn = (api, name) => api.get(`/api/v1/nodes/${name}`);

export const editNode = (api, name, patch) => api.put(`/api/v1/nodes/${name}`, mergeFields(nodeIn(api, name), patch));

export const stepOf = (api, name) => nodeIn(api, name).metadata.labels[UPDATE_LABEL]?.replace(/^\w+\./, '');

/** The rollout's labels and the cordons that are left on the Nodes. */
export const marksIn = (api) =>
  api
    .list('/api/v1/nodes')
    .flatMap(({ metadata, spec }) =>
      [
        ...Object.keys(metadata.labels).filter((key) => key.startsWith('node-restriction.')),
        ...(spec.unschedulable ? ['cordoned'] : []),
      ].map((key) => `${metadata.name} ${key.replace(/.*\//, '')}`),
    );

/** Notes the nodes that have an update, whenever those change. */
export function noteUpdates(api) {
  const updates = [''];
  api.events.on('change', () => {
    const names = api.list('/api/v1/nodes').map(({ metadata }) => metadata.name);
    const now = names.filter((name) => /prepare|apply/.test(stepOf(api, name))).join('+');
    if (now !== updates.at(-1)) updates.push(now);
  });
  return () => updates.filter(Boolean);
}

export async function until(isSo) {
  for (let waited = 0; !(await isSo()); waited += 200) {
    if (waited > 1_000_000) throw new Error(`It never came to ${isSo}`);
    await pass(200);
  }
}

export function addPod(api, name, nodeName, { owner = 'ReplicaSet', ...spec } = {}) {
  const metadata = { name, namespace: 'default', ownerReferences: owner ? [{ kind: owner, controller: true }] : [] };
  api.put(`/api/v1/namespaces/default/pods/${name}`, { metadata, spec: { nodeName, containers: [{ name }], ...spec } });
}

export const podsIn = (api) => api.list('/api/v1/namespaces/default/pods').map(({ metadata }) => metadata.name);

export const setBudget = (api, disruptionsAllowed) =>
  api.put('/apis/policy/v1/namespaces/default/poddisruptionbudgets/web', {
    metadata: { name: 'web', namespace: 'default' },
    status: { expectedPods: 1, disruptionsAllowed },
  });

/** A cluster of 1.33.4 whose software nodeboot has installed. */
export const installedCluster = (t, ...names) => clusterInstalledWith(t, '--install', names);

export async function clusterInstalledWith(t, install, names) {
  const [world, mirror, machines] = [fakeWorld(t), await fakeMirror(), {}];
  const cp1 = (machines.cp1 = await stockMachine(world, 'cp1', mirror, {
    '/srv/cluster.yaml': configText({ Cluster: { encryptionAlgorithm: 'ECDSA-P256' } }),
  }));
  const ofInit = `--control-plane-endpoint ${ENDPOINT} --upload-certs --certificate-key ${CERTIFICATE_KEY}`;
  const made = await succeed(cp1, `init --config /srv/cluster.yaml ${install} --kubernetes-version 1.33.4 ${ofInit}`);
  for (const name of names) {
    const line = name.startsWith('cp') ? made.controlPlaneJoinCommand : made.joinCommand;
    await succeed(
      (machines[name] = await stockMachine(world, name, mirror)),
      `${line.replace('nodeboot ', '')} ${install}`,
    );
  }
  await world.settle();
  return withDaemons(t, { world, ...machines });
}
