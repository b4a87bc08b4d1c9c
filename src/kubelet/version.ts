import coerce from 'semver/functions/coerce.js';

export const OLDEST_MINOR = 17;
export const NEWEST_MINOR = 37;

/** `1.34.3` from `v1.34.3-eks-1`, `Kubernetes v1.34.3` or `1.34`; undefined when the text names no Kubernetes 1.x. */
export function parseVersion(text: string): string | undefined {
  const version = /(^|[\sv])1\.\d/.test(text) ? coerce(text) : undefined;
  return version?.major === 1 ? version.version : undefined;
}

/** Of a version that `parseVersion` gave. */
export const minorOf = (version: string): number => Number(version.split('.')[1]);
