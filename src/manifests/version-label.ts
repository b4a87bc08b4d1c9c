import coerce from 'semver/functions/coerce.js';
import { NodebootError } from '../support/errors.ts';

/** Whether it is a version, and not a label such as `stable-1.34`, which kubeadm would look up on the internet. */
export const isWholeVersion = (given = ''): boolean => /^v?\d/.test(given);

/** A label means the version that is `installed`, provided that it describes it. */
export function resolveVersion(given: string | undefined, installed: string, whose = "this host's"): string {
  if (given && isWholeVersion(given)) return given;
  if (!given || !installed) return installed;
  const [channel, series = '1'] = given.split('-');
  const version = installed.replace(/^v/, '');
  const isRelease = !/^[\d.]+-(alpha|beta|rc)/.test(version);
  if (version.startsWith(`${series}.`) && (isRelease || channel === 'latest')) return installed;
  throw new NodebootError(
    'CONFIG_INVALID',
    `kubernetesVersion is ${given}, which ${whose} version, ${version}, is not`,
    'nodeboot looks no label up. Install a kubelet that fits it, or name a whole version such as 1.34.3.',
  );
}

/** Whether the first is known to be older than the second. */
export function isOlder(version: string, other: string): boolean {
  const a = coerce(version);
  const b = coerce(other);
  return !!a && !!b && a.compare(b) < 0;
}
