import { checkCommandLine } from './command-line.ts';
import { checkDisk } from './disk.ts';
import { checkFirewalld, checkKubeletPorts } from './network.ts';
import type { Check } from './preflight.ts';
import { checkPrograms, checkService } from './programs.ts';
import { checkSwap } from './swap.ts';
import { checkSystemVerification } from './system.ts';

/** What every node must pass. */
export const NODE_CHECKS: Check[] = [
  checkCommandLine,
  checkService,
  checkPrograms,
  checkKubeletPorts,
  checkFirewalld,
  checkSwap,
  checkSystemVerification,
  checkDisk,
];
