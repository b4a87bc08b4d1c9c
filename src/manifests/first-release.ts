import { type Fields, dig, digString } from '../support/data.ts';
import { FLEX_VOLUME } from './components.render.ts';
import { commandOfPod, flagOfPod, mainContainer } from './read-pod.ts';
import { strategicMerge } from './strategic-merge.ts';

const IPV6_METRICS = '--listen-metrics-urls=http://[::1]:2381';

/**
 * A manifest as nodeboot 0.1.0 wrote it, where that differs from kubeadm's. That release kept no copy of what it wrote,
 * so without this its manifests would look edited.
 */
export function asFirstRelease(pod: Fields): Fields {
  const name = digString(pod, 'metadata', 'name');
  const own = commandOfPod(pod);
  const command = own.map((word) => (word === IPV6_METRICS ? word.replace('[::1]', '127.0.0.1') : word));
  const bound = flagOfPod(pod, name === 'kube-apiserver' ? 'advertise-address' : 'bind-address');
  const host = own.includes(IPV6_METRICS) ? '127.0.0.1' : bound;
  const probes = ['startupProbe', 'livenessProbe', 'readinessProbe']
    .filter((probe) => host && dig(mainContainer(pod), probe))
    .map((probe) => [probe, { httpGet: { host } }] as const);
  const probed = strategicMerge(pod, { spec: { containers: [{ name, command, ...Object.fromEntries(probes) }] } });
  if (name !== 'kube-controller-manager') return probed;

  const { name: volume, hostPath: path, pathType: type } = FLEX_VOLUME;
  const moved = { mountPath: flagOfPod(pod, 'flex-volume-plugin-dir') ?? path, $patch: 'delete' };
  const containers = [{ name, volumeMounts: [moved, { name: volume, mountPath: path }] }];
  return strategicMerge(probed, { spec: { containers, volumes: [{ name: volume, hostPath: { path, type } }] } });
}
