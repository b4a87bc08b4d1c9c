import { FEATURE_CHECKS } from '../../registry/checks.ts';
import type { Check } from '../inputs.ts';
import { checkCniFolder } from './cni.observe.ts';
import { checkCommandLine } from './command-line.observe.ts';
import { checkDisk } from './disk.observe.ts';
import { checkEviction } from './eviction.observe.ts';
import { checkKernelModules } from './modules.observe.ts';
import { checkFirewalld, checkKubeletPorts } from './network.observe.ts';
import { checkPrograms, checkService } from './programs.observe.ts';
import { checkSwap } from './swap.observe.ts';
import { checkSystemVerification } from './system.observe.ts';

/** The checks that mean nothing without an installed kubelet. */
export const KUBELET_CHECKS: Check[] = [checkCommandLine, checkService, checkSystemVerification];

/** What every node must pass. A new check is one more function here, or for a control plane in control-plane/preflight.observe.ts. */
export const NODE_CHECKS: Check[] = [
  ...KUBELET_CHECKS,
  checkPrograms,
  checkKernelModules,
  checkKubeletPorts,
  checkFirewalld,
  checkCniFolder,
  ...FEATURE_CHECKS,
  checkSwap,
  checkDisk,
  checkEviction,
];
