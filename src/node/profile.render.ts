import { effectiveSetting } from '../kubelet/configuration.render.ts';
import type { Flag } from '../kubelet/flag.ts';
import { kopsProfile } from '../kubelet/profiles/kops.ts';
import { KUBEADM_PROFILE, type Profile } from '../kubelet/profiles/profile.ts';
import { kubeReserved } from '../kubelet/profiles/reserve.ts';
import { type Fields, mergeFields } from '../support/data.ts';
import type { Reporter } from '../support/reporter.ts';
import type { NodeRequest } from './inputs.ts';

/** `base` is the cluster's kubelet config. */
type Known = { kubeletVersion: string; cluster: Fields; base: Fields };

/** The defaults that --profile asks for. */
export function profileOf(reporter: Reporter, { config, spec, role }: NodeRequest, known: Known): Profile {
  const { profile, kops, cloudProvider } = config.documents.NodebootConfiguration ?? {};
  if (profile !== 'kops') return KUBEADM_PROFILE;
  for (const { name, value, origin } of spec.droppedArgs) {
    if (/^(0|f|false)$/i.test(value))
      reporter.warn(`--${name}=${value} (from ${origin}) is dropped: a kubelet can no longer refuse privileged pods.`);
  }
  const controlPlane = role === 'control-plane';
  return kopsProfile({ ...kops, ...known, controlPlane, cloud: cloudProvider, own: spec.kubeletConfig });
}

export type Machine = Record<'cpus' | 'memoryMiB', number>;

const DEFAULT_MAX_PODS = 110;

/** The config that --reserve asks for. */
export function reservationOf({ config, spec }: NodeRequest, machine: Machine, flags: Flag[], base: Fields): Fields {
  const formula = config.documents.NodebootConfiguration?.reserve ?? 'none';
  if (formula === 'none') return {};
  const maxPods = Number(effectiveSetting('max-pods', flags, mergeFields(base, spec.kubeletConfig)));
  return { kubeReserved: kubeReserved(formula, { ...machine, maxPods: maxPods || DEFAULT_MAX_PODS }) };
}
