import { readUnfinished } from '../engine/journal.ts';
import { withLock } from '../engine/lock.ts';
import type { JournalEntry } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { readIdentity } from '../state/identity.ts';
import { type State, readState } from '../state/state.ts';
import { FIRST_BOOT_FILE, KUBELET_CLIENT_PEM, NO_JOIN_FILE, STATE_FILE } from '../support/paths.ts';
import { withDeadline } from '../support/waiting.ts';

export type Phase = { name: 'new' } | { name: 'member'; state: State } | { name: 'held'; why: string };

const LOCK_WAIT_MS = 30_000;

/** Which phase this host is in. It is read under the lock, so an open journal is that of a run which was killed. */
export const findPhase = (run: Run): Promise<Phase> =>
  withDeadline(run.signal, LOCK_WAIT_MS, (signal) =>
    withLock(run.host, { ...run, signal }, () => readPhase(run.host.target)),
  );

async function readPhase(files: Files): Promise<Phase> {
  const state = await readState(files);
  const identity = await readIdentity(files, state);
  const unfinished =
    (await readUnfinished(files, RESOURCE_KINDS))?.entries.some(beginsNode) ||
    (identity && (await files.lstat(FIRST_BOOT_FILE)));
  if (state?.cluster && identity && !unfinished) return { name: 'member', state };

  const held = (why: string): Phase => ({ name: 'held', why });
  if (await files.lstat(NO_JOIN_FILE)) return held(`${NO_JOIN_FILE} exists, as after a reset. Remove it to join again`);
  if (unfinished) return { name: 'new' };
  if (identity) return held("Another tool joined this node. 'nodeboot join' adopts it");
  // kubeadm's reset takes the credentials, and knows nothing of state.json.
  if (state?.cluster) return held("The node's credentials are gone, as after a reset. 'nodeboot join' joins it again");
  return { name: 'new' };
}

const beginsNode = (entry: JournalEntry): boolean =>
  entry.kind === 'contents' ||
  (entry.kind === 'file' && !entry.existed && [STATE_FILE, KUBELET_CLIENT_PEM].includes(entry.target));
