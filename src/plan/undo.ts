import { join } from 'node:path';
import { draftPathOf } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { NodebootError } from '../support/errors.ts';
import { requireInitSystem } from './apply.ts';
import { type Journal, type JournalEntry, backupPathOf } from './journal.ts';
import { sysctlPath } from './kernel.ts';

type ServiceEntry = Extract<JournalEntry, { kind: 'service' }>;

/** Puts back what the journal lists. Any entry may describe a change that was never made, or is already undone. */
export async function undo(host: Host, journal: Journal): Promise<void> {
  const services = journal.entries.filter((entry) => entry.kind === 'service');
  const toRestart: string[] = [];
  for (const service of services) if (await quieten(host, service)) toRestart.push(service.target);

  // One file that cannot be put back is no reason to leave the others.
  const failures: unknown[] = [];
  for (const entry of journal.entries.toReversed().sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind))) {
    await restore(host, journal, entry).catch((error: unknown) => failures.push(error));
  }

  if (services.length > 0) await (await requireInitSystem(host)).reload();
  for (const service of toRestart) await (await requireInitSystem(host)).restart(service);
  if (failures.length > 0) throw failures[0];
}

const ORDER: JournalEntry['kind'][] = ['file', 'contents', 'folder', 'sysctl'];

/** Stops and disables what the run started and enabled, and says whether the service must be started as it was. */
async function quieten(host: Host, before: ServiceEntry): Promise<boolean> {
  const initSystem = await requireInitSystem(host);
  const now = await initSystem.status(before.target);
  const restarted = now.busy || now.runId !== before.runId || now.active !== before.active;
  if (restarted && now.exists) await initSystem.stop(before.target);
  if (!before.enabled && now.exists)
    await initSystem.disable(before.target).catch((error: unknown) => {
      if (now.enabled) throw error;
    });
  return restarted && before.active;
}

async function restore(host: Host, journal: Journal, entry: JournalEntry): Promise<void> {
  const files = host.target;
  const { target } = entry;
  if (entry.kind === 'file') {
    await files.remove(draftPathOf(target));
    const backup = backupPathOf(journal, target);
    if (!entry.existed) await files.remove(target);
    else if (await files.lstat(backup)) await files.rename(backup, target);
  } else if (entry.kind === 'contents') {
    const added = (await files.list(target)).filter((name) => !entry.names.includes(name));
    for (const name of added) await files.removeTree(join(target, name)).catch(leaveMounted);
  } else if (entry.kind === 'folder') {
    await files.remove(target);
  } else if (entry.kind === 'sysctl') {
    const path = sysctlPath(target);
    const current = (await host.files.read(path))?.trim();
    if (current !== undefined && current !== entry.value) await host.files.overwrite(path, `${entry.value}\n`);
  }
}

// A pod's volume is for `nodeboot reset` to unmount, once the pod has been stopped.
function leaveMounted(error: unknown): void {
  if (!(error instanceof NodebootError && error.code === 'MOUNT_BUSY')) throw error;
}
