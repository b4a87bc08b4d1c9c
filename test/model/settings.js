// The few settings that sequences change, as words such as `ttl=2h`: how a config says each, and where it shows.
import { gunzipSync } from 'node:zlib';
import { argList } from '../helpers/config-text.js';
import { kubeletConfigOf } from '../helpers/fake-rollout.js';
import { ENCRYPTING } from '../helpers/fake-secrets.js';
import { configMap, settingsIn, tagOf } from '../helpers/fake-upgrade.js';

export const [OLD_VERSION, NEW_VERSION] = ['1.33.4', '1.34.3'];
export const AUDIT_FOLDER = '/var/log/audit';

const AUDIT = { name: 'audit', hostPath: AUDIT_FOLDER, mountPath: AUDIT_FOLDER, pathType: 'Directory' };
const ENCRYPTION_FLAG = ENCRYPTING.extraArgs[0].name;

/** `['ttl=2h', 'encrypt=off']` gives `{ ttl: '2h', encrypt: undefined }`. */
export const parseSettings = (words) =>
  Object.fromEntries(
    words
      .filter((word) => word.includes('='))
      .map((word) => word.split('='))
      .map(([name, value]) => [name, value === 'off' ? undefined : value]),
  );

/** Config documents. `bad` is a flag on which the scheduler exits. */
export function documentsOf({ encrypt, audit, ttl, etcd, bad, pods }) {
  const extraArgs = [...(encrypt ? ENCRYPTING.extraArgs : []), ...(ttl ? argList({ 'event-ttl': ttl }) : [])];
  const extraVolumes = [...(encrypt ? ENCRYPTING.extraVolumes : []), ...(audit ? [AUDIT] : [])];
  const apiServer = { ...(extraArgs.length > 0 && { extraArgs }), ...(extraVolumes.length > 0 && { extraVolumes }) };
  const Cluster = {
    ...((encrypt || audit || ttl) && { apiServer }),
    ...(etcd && { etcd: { local: { extraArgs: argList({ 'snapshot-count': etcd }) } } }),
    ...(bad && { scheduler: { extraArgs: argList({ 'no-such-flag': '1' }) } }),
  };
  return { Cluster: Object.keys(Cluster).length > 0 && Cluster, Kubelet: pods && { maxPods: Number(pods) } };
}

/** What a node runs with. A worker has `pods` alone. */
export function runningSettings(host) {
  const [server, etcd] = ['kube-apiserver', 'etcd'].map(host.pods.running);
  const pods = host.has('/var/lib/kubelet/config.yaml') ? kubeletConfigOf(host).maxPods?.toString() : undefined;
  if (!host.isControlPlane) return { pods };
  return {
    version: tagOf(host, 'kube-apiserver')?.slice(1),
    encrypt: onIf(server?.flag(ENCRYPTION_FLAG)),
    audit: onIf(server?.hostPath(AUDIT_FOLDER)),
    ttl: server?.flag('event-ttl'),
    // kubeadm's own value stands for none.
    etcd: [etcd?.flag('snapshot-count')].find((count) => count !== '10000'),
    pods,
  };
}

/** What the cluster's two ConfigMaps hold. */
export function storedSettings(api) {
  const { kubernetesVersion, apiServer, etcd } = settingsIn(api);
  const named = (list, name) => list?.find((item) => item.name === name);
  return {
    version: kubernetesVersion.slice(1),
    encrypt: onIf(named(apiServer?.extraArgs, ENCRYPTION_FLAG)),
    audit: onIf(named(apiServer?.extraVolumes, AUDIT.name)),
    ttl: named(apiServer?.extraArgs, 'event-ttl')?.value,
    etcd: named(etcd?.local?.extraArgs, 'snapshot-count')?.value,
    pods: settingsIn(api, 'kubelet-config').maxPods?.toString(),
    addon: storedAddon(api),
  };
}

function storedAddon(api) {
  const id = /app: '?(\w+)/.exec(api.get(configMap('kubeadm-config')).data.NodebootAddons)?.[1];
  const copy = id && api.get(`/api/v1/namespaces/kube-system/secrets/nodeboot-addon-${id}`).data['addon.json.gz'];
  return copy && JSON.parse(gunzipSync(Buffer.from(copy, 'base64'))).manifests.at(-1).object.metadata.name;
}

/** The versions of the add-on whose objects exist. */
export const addonIn = (api) =>
  ['a', 'b'].filter((name) => api.get(`/api/v1/namespaces/default/services/${name}`)).join('+') || undefined;

const onIf = (isSo) => (isSo ? 'on' : undefined);

/** A sentence for each setting that `found` and `wanted` both know, and in which they differ. */
export const differences = (where, found, wanted) =>
  Object.keys(found)
    .filter((name) => name in wanted && found[name] !== wanted[name])
    .map((name) => `${where} has ${name}=${found[name] ?? 'off'}, not ${wanted[name] ?? 'off'}`);
