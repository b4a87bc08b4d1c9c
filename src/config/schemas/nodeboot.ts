import { labelProblem } from '../../kubelet/labels.ts';
import { readKubeletVersion, readNodeIp, readResolvConf, refuseIf } from '../values.ts';
import { choice, duration, map, mapping, refine, text } from './basics.ts';

const labels = refine(map(text()), (given) => {
  for (const [key, value] of Object.entries(given)) refuseIf(labelProblem(key, value));
  return given;
});

/** The options that kubeadm lacks. */
export const nodebootConfiguration = mapping({
  kubeletVersion: text(readKubeletVersion),
  cgroupDriver: choice('systemd', 'cgroupfs'),
  resolvConf: text(readResolvConf),
  nodeIP: text(readNodeIp),
  nodeLabels: labels,
  cloudProvider: text(),
  wait: choice('registered', 'ready'),
  timeout: duration,
  tokenFile: text(),
  successFile: text(),
});
