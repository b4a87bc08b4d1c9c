import { readAbsolutePath, readCriSocket } from '../values.ts';
import { boolean, choice, list, mapping, text, unlessEmpty } from './basics.ts';
import { workflowFields } from './node-registration.ts';

export const resetConfiguration = mapping({
  certificatesDir: unlessEmpty(readAbsolutePath),
  cleanupTmpDir: boolean,
  criSocket: unlessEmpty(readCriSocket),
  dryRun: boolean,
  force: boolean,
  ignorePreflightErrors: list(text()),
  skipPhases: list(choice('preflight', 'remove-etcd-member', 'cleanup-node')),
  timeouts: workflowFields.timeouts,
  unmountFlags: list(choice('MNT_FORCE', 'MNT_DETACH')),
});
