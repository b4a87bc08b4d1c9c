import { labelProblem } from '../../kubelet/labels.ts';
import { parseDuration } from '../../support/duration.ts';
import {
  readAbsolutePath,
  readAddress,
  readBundleLocation,
  readKubeletVersion,
  readMirror,
  readNodeIp,
  readReleaseVersion,
  readResolvConf,
  readSha256,
  refuseIf,
} from '../values.ts';
import { boolean, choice, duration, integer, lazyMapping, list, map, mapping, refine, text } from './basics.ts';

const labels = refine(map(text()), (given) => {
  for (const [key, value] of Object.entries(given)) refuseIf(labelProblem(key, value));
  return given;
});

const interval = refine(duration, (given) => {
  const seconds = (parseDuration(given) ?? 0) / 1000;
  refuseIf(seconds < 1 || seconds > 7 * 86_400 ? `expected 1s to 168h; found ${given}` : undefined);
  return given;
});

/** The options that kubeadm lacks. */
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
  wait: choice('registered', 'ready'),
  timeout: duration,
  tokenFile: text(),
  successFile: text(),
  deleteOnSuccess: list(text(readAbsolutePath)),
  daemon: mapping({ drift: choice('repair', 'report'), interval, metricsPort: integer(0, 65_535) }),
  keepKubeletCommand: boolean,
  standalone: boolean,
  uploadCerts: boolean,
  overwriteEdits: boolean,
  discardEtcdData: boolean,
  assumeYes: boolean,
  install: boolean,
  mirror: text(readMirror),
  bundle: text(readBundleLocation),
  bundleSha256: text(readSha256),
  containerdVersion: text(readReleaseVersion),
  runcVersion: text(readReleaseVersion),
  cniVersion: text(readReleaseVersion),
  uninstall: boolean,
  out: text(readAbsolutePath),
  arch: choice('amd64', 'arm64'),
  images: list(text()),
  rollback: mapping({ list: boolean, to: integer(1), dryRun: boolean, ignorePreflightErrors: list(text()) }),
}));
