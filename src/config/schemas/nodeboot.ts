import { labelProblem } from '../../kubelet/labels.ts';
import { COMMAND_FIELDS, STORED_FIELDS } from '../../registry/fields.ts';
import { readAbsolutePath, readAddress, readKubeletVersion, readNodeIp, readResolvConf, refuseIf } from '../values.ts';
import { boolean, choice, duration, lazyMapping, list, map, mapping, refine, text } from './basics.ts';

const labels = refine(map(text()), (given) => {
  for (const [key, value] of Object.entries(given)) refuseIf(labelProblem(key, value));
  return given;
});

/** The fields that concern one run, which state.json does not keep. */
export const RUN_FIELDS = {
  wait: choice('registered', 'ready'),
  timeout: duration,
  tokenFile: text(),
  successFile: text(),
  deleteOnSuccess: list(text(readAbsolutePath)),
  overwriteEdits: boolean,
  unset: list(text()),
  assumeYes: boolean,
  ...COMMAND_FIELDS,
};

/** The options that kubeadm lacks. Stored checksums of a config depend on the order of the fields that a node keeps. */
export const nodebootConfiguration = lazyMapping(() => ({
  kubeletVersion: text(readKubeletVersion),
  cgroupDriver: choice('systemd', 'cgroupfs'),
  resolvConf: text(readResolvConf),
  nodeIP: text(readNodeIp),
  nodeLabels: labels,
  cloudProvider: text(),
  profile: choice('kubeadm', 'kops'),
  kops: mapping({
    amazonVPC: boolean,
    externalCloudControllerManager: boolean,
    isolateControlPlane: boolean,
    nodeLocalDNS: mapping({ enabled: boolean, localIP: text(readAddress) }),
  }),
  reserve: choice('none', 'eks', 'gke'),
  ...STORED_FIELDS,
  keepKubeletCommand: boolean,
  standalone: boolean,
  uploadCerts: boolean,
  ...RUN_FIELDS,
}));
