import { resolve } from 'node:path';
import { PHASES } from '../phases.ts';
import { readAbsolutePath, readCriSocket, refuseIf } from '../values.ts';
import { boolean, choice, lazyMapping, list, text, unlessEmpty } from './basics.ts';
import { workflowFields } from './node-registration.ts';

// A reset empties this folder, and a script's unset variable can turn "/etc/$NAME" into a folder of the system's.
function readDisposableFolder(text: string): string {
  const path = resolve(readAbsolutePath(text));
  const isShared = /^(\/[^/]*|\/(usr|var)\/[^/]+|\/etc\/(ssl|ssl\/certs|pki))$/.test(path);
  refuseIf(
    isShared ? `a reset would empty ${path}; name the folder that holds only the cluster's certificates` : undefined,
  );
  return path;
}

export const resetConfiguration = lazyMapping(() => ({
  certificatesDir: unlessEmpty(readDisposableFolder),
  cleanupTmpDir: boolean,
  criSocket: unlessEmpty(readCriSocket),
  dryRun: boolean,
  force: boolean,
  ignorePreflightErrors: list(text()),
  skipPhases: list(choice(...PHASES.reset)),
  timeouts: workflowFields.timeouts,
  unmountFlags: list(choice('MNT_FORCE', 'MNT_DETACH')),
}));
