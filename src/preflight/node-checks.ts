import { checkCommandLine } from './command-line.ts';
import { checkDisk } from './disk.ts';
import { checkEviction } from './eviction.ts';
import { checkFirewalld, checkKubeletPorts } from './network.ts';
import type { Check } from './preflight.ts';
import { checkPrograms, checkService } from './programs.ts';
import { checkSwap } from './swap.ts';
import { checkSystemVerification } from './system.ts';

/** Those that mean nothing without an installed kubelet. */
export const KUBELET_CHECKS: Check[] = [checkCommandLine, checkService, checkSystemVerification];

/** What every node must pass. */
export const NODE_CHECKS: Check[] = [
  ...KUBELET_CHECKS,
  checkPrograms,
  checkKubeletPorts,
  checkFirewalld,
  checkSwap,
  checkDisk,
  checkEviction,
];
