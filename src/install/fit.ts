// Whether a host may keep the software that it has.
import coerce from 'semver/functions/coerce.js';
import { minorOf } from '../kubelet/version.ts';
import type { Installed } from './installed.observe.ts';
import { type Software, oldestVersions } from './software.ts';

export interface Wanted {
  kubernetes: string;
  /** How near to that version a kubelet must be. */
  match: 'exact' | 'minor' | 'any';
  /** The versions that the user has named. */
  named: Partial<Record<Software, string>>;
}

/** What is needed in its place, such as "1.7.0 or newer". Undefined when it fits. */
export function findMisfit(name: Software, { version, isOwn }: Installed, wanted: Wanted): string | undefined {
  const { kubernetes, match, named } = wanted;
  const minor = minorOf(kubernetes);
  const distance = Math.abs(minorOf(version ?? '') - minor);
  if (name === 'kubectl' && !isOwn) return distance <= 1 ? undefined : `1.${minor - 1} to 1.${minor + 1}`;
  if (name === 'kubelet' && match === 'any') return version ? undefined : kubernetes;
  if (name === 'kubelet' && match === 'minor') return distance === 0 ? undefined : `1.${minor}`;
  const exact = name === 'kubelet' || name === 'kubectl' ? kubernetes : named[name];
  if (exact) return version === exact ? undefined : exact;
  const oldest = oldestVersions(kubernetes)[name];
  return !oldest || (coerce(version)?.compare(oldest) ?? -1) >= 0 ? undefined : `${oldest} or newer`;
}
