// The preflight checks that features add to those of every node.
import { isBuiltin } from '../manifests/pod-network.ts';
import type { Check } from '../node/inputs.ts';

const checkPodNetwork: Check = async (context) =>
  isBuiltin(context.node.kubelet.settings.podNetwork)
    ? (await import('../network/node-network.observe.ts')).checkPodNetwork(context)
    : [];

export const FEATURE_CHECKS: Check[] = [checkPodNetwork];
