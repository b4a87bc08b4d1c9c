import { labelProblem } from '../../kubelet/labels.ts';
import { parseDuration } from '../../support/duration.ts';
import { readMaxUnavailable, readSelector, readWholeVersion } from '../cluster-values.ts';
import {
  readAbsolutePath,
  readAddress,
  readBundleLocation,
  readCidr,
  readCriSocket,
  readKubeletVersion,
  readMirror,
  readNodeIp,
  readPattern,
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

const daemon = () =>
  mapping({
    drift: choice('repair', 'report'),
    interval,
    metricsPort: integer(0, 65_535),
    metricsAddress: text(readAddress),
    renewCertificates: boolean,
    rollouts: boolean,
    backup: refine(mapping({ folder: text(readAbsolutePath), interval, keep: integer(1, 10_000) }), (given) => {
      refuseIf(given.folder ? undefined : 'expected a folder');
      return given;
    }),
    approveServingCertificates: refine(
      mapping({
        dnsNamePattern: text(readPattern),
        ipPrefixes: list(text(readCidr)),
        maxDnsNames: integer(0, 100),
        skipDnsLookup: boolean,
      }),
      (given) => {
        refuseIf(
          given.dnsNamePattern && given.ipPrefixes?.length ? undefined : 'expected dnsNamePattern and ipPrefixes',
        );
        return given;
      },
    ),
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
  daemon: daemon(),
  keepKubeletCommand: boolean,
  standalone: boolean,
  uploadCerts: boolean,
  overwriteEdits: boolean,
  unset: list(text()),
  keepEtcdData: boolean,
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
  rollout: mapping({
    kubernetesVersion: text(readWholeVersion),
    selector: text(readSelector),
    to: integer(1),
    replace: boolean,
    maxUnavailable: text(readMaxUnavailable),
    skipDrain: boolean,
    deleteEmptyDirData: boolean,
    force: boolean,
    allowExperimentalUpgrades: boolean,
    allowRCUpgrades: boolean,
    ignorePreflightErrors: list(text()),
    dryRun: boolean,
  }),
  renew: mapping({ ifDue: boolean, dryRun: boolean }),
  backup: mapping({ file: text(readAbsolutePath), dryRun: boolean }),
  restore: mapping({
    file: text(readAbsolutePath),
    keepData: boolean,
    abort: boolean,
    again: boolean,
    nodeName: text(),
    advertiseAddress: text(readAddress),
    criSocket: text(readCriSocket),
    dryRun: boolean,
    ignorePreflightErrors: list(text()),
  }),
  remove: mapping({ node: text(), dryRun: boolean, ignorePreflightErrors: list(text()) }),
  supportBundle: mapping({ file: text(readAbsolutePath), dryRun: boolean }),
}));
