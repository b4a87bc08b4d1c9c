// The options that install a node's software, and those of `bundle`. options.ts says how a rule works.
import { resolve } from 'node:path';
import { IMAGE_OPTIONS } from '../config/cluster-options.ts';
import { LIST, NODE_OPTIONS, type OptionRule, TIMEOUT_OPTION, longNameOf, own } from '../config/options.ts';

const pick = (rules: OptionRule[], name: string, more?: Partial<OptionRule>): OptionRule => ({
  ...rules.find(({ flags }) => longNameOf(flags) === name)!,
  ...more,
});

const SOURCE_OPTIONS: OptionRule[] = [
  own('--mirror <url>', 'mirror', 'download from URL/HOST/PATH in place of https://HOST/PATH'),
  own('--containerd-version <version>', 'containerdVersion', 'the containerd to install (default: one that fits)'),
  own('--runc-version <version>', 'runcVersion', 'the runc to install (default: one that fits)'),
  own('--cni-version <version>', 'cniVersion', 'the CNI plugins to install (default: a release that fits)'),
];

const FROM_BUNDLE: OptionRule[] = [
  own('--bundle <file>', 'bundle', "install from this file or URL, which 'nodeboot bundle' made", {
    convert: (location) => (!location || location.includes('://') ? location : resolve(location)),
  }),
  own('--bundle-sha256 <hex>', 'bundleSha256', "that bundle's checksum"),
];

/** For the commands that install as a part of their work. */
export const INSTALL_OPTIONS: OptionRule[] = [
  own(
    '--install',
    'install',
    'install the kubelet, kubectl, containerd, runc and the CNI plugins, where they are lacking',
  ),
  ...FROM_BUNDLE,
  ...SOURCE_OPTIONS,
];

export const INSTALL_COMMAND_OPTIONS: OptionRule[] = [
  pick(IMAGE_OPTIONS, '--kubernetes-version', { description: "the kubelet's version, such as 1.34.3" }),
  ...FROM_BUNDLE,
  ...SOURCE_OPTIONS,
  pick(IMAGE_OPTIONS, '--image-repository', { description: 'where the pause image is (default: registry.k8s.io)' }),
  pick(NODE_OPTIONS, '--cgroup-driver', { description: "containerd's: systemd or cgroupfs (default: systemd)" }),
  pick(NODE_OPTIONS, '--cri-socket', { description: 'the socket of another runtime, in place of containerd' }),
  TIMEOUT_OPTION,
];

export const BUNDLE_OPTIONS: OptionRule[] = [
  pick(IMAGE_OPTIONS, '--kubernetes-version', { description: 'the version, such as 1.34.3' }),
  own('--out <file>', 'out', 'the archive to write', {
    convert: (path) => path && resolve(path) + (path.endsWith('/') ? '/' : ''),
  }),
  own('--arch <arch>', 'arch', "amd64 or arm64 (default: this host's)"),
  own('--image <image>', 'images', "one more image, such as a network plugin's; repeatable", LIST),
  pick(IMAGE_OPTIONS, '--image-repository'),
  ...SOURCE_OPTIONS,
  { ...TIMEOUT_OPTION, description: 'one deadline for all downloads (default: 1h)' },
];
