import type { Fields } from '../../support/data.ts';
import type { Flag } from '../flag.ts';

/** Defaults for a kubelet. A user's settings and the version table outrank all of them. */
export interface Profile {
  /** Laid under the cluster's kubelet config. */
  fallbacks: Fields;
  /** Laid over it. */
  config: Fields;
  flags: Flag[];
}

/** kubeadm's defaults are the base of every node, so its profile adds nothing. */
export const KUBEADM_PROFILE: Profile = { fallbacks: {}, config: {}, flags: [] };
