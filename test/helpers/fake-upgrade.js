// Clusters of fake machines that are one version behind, and what their tests look at.
import { mergeFields } from '../../src/support/data.ts';
import { parseYamlFields, toYaml } from '../../src/support/yaml.ts';
import { pass } from './fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld } from './fake-control-plane.js';

export const manifest = (component) => `/etc/kubernetes/manifests/${component}.yaml`;
export const API_SERVER = manifest('kube-apiserver');
export const APPLY = 'upgrade apply 1.34.3 --yes';

/** As `fakeCluster`, of this version. `options` and `documents` are init's, and `files` are on cp1 before that. */
export async function oldCluster(t, { version = '1.33.4', names = [], options, documents, files = {} } = {}) {
  const world = fakeWorld(t);
  const machines = {};
  // They have kubeadm's images, and so start on its etcd.
  const missingImages = ['registry.k8s.io/etcd:3.5.33-0'];
  for (const name of ['cp1', ...names]) {
    const machine = (machines[name] = await world.machine(name, { kubeletVersion: version, missingImages }));
    if (name === 'cp1') await (machine.write(files), machine.init({ ...JOINABLE, ...options }, documents));
    else await machine.join(name.startsWith('cp') ? AS_CONTROL_PLANE : {});
  }
  await world.settle();
  return { world, ...machines };
}

/** The JSON result of `nodeboot LINE`, with its exit code. */
export async function resultOf(machine, line) {
  const { exitCode, stdout } = await machine.cli(`nodeboot ${line} -o json`);
  return { exitCode, ...JSON.parse(stdout) };
}

export async function succeed(machine, line) {
  const result = await resultOf(machine, line);
  if (!result.ok) throw new Error(`${line}: ${result.error.message}\n${result.error.hint}`);
  return result;
}

/** Asserts that a line fails with this message, and leaves the machine as it was. Gives its result. */
export async function assertRefused(t, machine, line, message) {
  const [before, starts] = [machine.snapshot(), machine.podStarts.length];
  const result = await resultOf(machine, line);
  t.regex(result.error?.message ?? 'It succeeded', message);
  t.deepEqual([machine.snapshot(), machine.podStarts.length], [before, starts]);
  return result;
}

export const tagOf = (machine, component) => machine.pods.running(component)?.image.split(':').at(-1);
export const tagsOf = (machine) =>
  ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) => tagOf(machine, name));
export const OLD = ['3.5.21-0', 'v1.33.4', 'v1.33.4', 'v1.33.4'];
export const NEW = ['3.6.5-0', 'v1.34.3', 'v1.34.3', 'v1.34.3'];

export const configMap = (name) => `/api/v1/namespaces/kube-system/configmaps/${name}`;
export const COREDNS = '/apis/apps/v1/namespaces/kube-system/deployments/coredns';
export const KUBE_PROXY = '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy';
export const containerOf = (api, path) => api.get(path).spec.template.spec.containers[0];

const KEYS = { 'kubeadm-config': 'ClusterConfiguration', 'kubelet-config': 'kubelet', 'kube-proxy': 'config.conf' };

export const settingsIn = (api, name = 'kubeadm-config') => parseYamlFields(api.get(configMap(name)).data[KEYS[name]]);

/** As `kubectl edit`, with a merge patch for the YAML in a ConfigMap. */
export async function editSettings(machine, patch, name = 'kubeadm-config') {
  const api = await machine.api();
  const data = { [KEYS[name]]: toYaml(mergeFields(settingsIn(api, name), patch)) };
  api.put(configMap(name), mergeFields(api.get(configMap(name)), { data }));
}

/** The cluster's version, and the tags of kube-proxy and CoreDNS. */
export const clusterVersions = (api) => [
  settingsIn(api).kubernetesVersion,
  ...[KUBE_PROXY, COREDNS].map((path) => containerOf(api, path).image.split(':').at(-1)),
];

/** Leaves the node as kubeadm would have made it: no record, and a kubelet config that says nothing of nodeboot. */
export function asKubeadms(machine, kubeletFields = {}) {
  const path = '/var/lib/kubelet/config.yaml';
  machine.write({ [path]: toYaml({ ...parseYamlFields(machine.read(path)), ...kubeletFields }) });
  machine.remove('/var/lib/nodeboot');
}

/** Calls `look` ten times a second while `work` runs. */
export async function during(work, look) {
  let isOver = false;
  const running = work().finally(() => (isOver = true));
  for (; !isOver; await pass(100)) await look();
  return running;
}

/** The seconds of each time that a machine's API server was away while `work` ran. */
export async function outagesOf(machine, work) {
  const outages = [];
  let wasUp = true;
  await during(work, async () => {
    const isUp = (await machine.api()) !== undefined;
    if (!isUp) outages.push((wasUp ? 0 : outages.pop()) + 0.1);
    wasUp = isUp;
  });
  return outages;
}
