// An API server encrypts from its first write, so an undo must not take away the config that it has served with.
import * as z from 'zod/mini';
import { runningId } from '../engine/ids.ts';
import { backupPathOf } from '../engine/journal.ts';
import type { JournalEntry, Kind, Resource } from '../engine/resource.ts';
import { type Run, recordChanges } from '../engine/run.ts';
import { ENCRYPTION_FLAG, findLoss, readEncryption, withEncryptionOf } from '../manifests/encryption.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { checksumOf } from '../support/checksum.ts';
import type { Fields } from '../support/data.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { awaitPod, comesUp } from './await-pod.observe.ts';
import { temporaryManifestOf } from './stop-pod.apply.ts';

/** The engine adds it to every plan that has the API server's manifest. It needs that, and the pod if the run waits for it. */
export interface KeptEncryption extends Resource {
  socket: string;
}

const COMPONENT = 'kube-apiserver';
const MANIFEST = manifestPath(COMPONENT);

export const kind: Kind<KeptEncryption> = {
  scope: 'host',
  async compare({ socket }, view) {
    const { target } = view.host;
    const [earlier, next] = [await target.read(MANIFEST), await view.read(MANIFEST)].map(podOf);
    const after = await readEncryption(next, view);
    const writesConfig = !!view.planned(after?.hostPath ?? '');
    if (!earlier || !next || !after || !(writesConfig || view.planned(MANIFEST))) return [];
    if (!findLoss(after, await readEncryption(earlier, target))) return [];
    // An undo that is killed must not take its own text for somebody's edit.
    const kept = toYaml(withEncryptionOf(earlier, next));
    const entries = [
      { kind: 'kept-encryption', target: COMPONENT, socket, since: Date.now(), manifest: digestOf(next), writesConfig },
      { kind: 'file', target: MANIFEST, existed: true, written: [kept, temporaryManifestOf(kept)].map(checksumOf) },
    ].slice(0, view.planned(MANIFEST) ? 2 : 1);
    return [{ action: 'note', target: COMPONENT, hidden: true, entries }];
  },
  async verify(_, step) {
    const entry = step.entry('kept-encryption', COMPONENT);
    if (entry && step.has(runningId(COMPONENT))) await step.record({ ...entry, hasServed: true });
  },
  entrySchema: () => z.object({ socket: z.string(), since: z.number(), manifest: z.string() }),
  undo(entry, run, journalId) {
    const { target } = run.host;
    let file: string | undefined;
    return {
      async leave() {
        const backup = backupPathOf(journalId, MANIFEST);
        const [earlier, served] = [await target.read(backup), await target.read(MANIFEST)].map(podOf);
        if (!served || !(earlier ?? entry.writesConfig) || !(await hasServed(entry, run))) return;
        if (earlier) await target.write(backup, toYaml(withEncryptionOf(earlier, served)), 0o600);
        const { hostPath = '', text = '', file: named } = (await readEncryption(served, target)) ?? {};
        // An undo puts a file's backup in its place, even if the file is new.
        if (entry.writesConfig) await target.write(backupPathOf(journalId, hostPath), text, 0o600);
        else if (hostPath) await target.remove(backupPathOf(journalId, hostPath));
        file = named;
        // So the run does not end with exit 6, which promises that the host is as it was.
        recordChanges(run, [{ action: 'write', target: MANIFEST }]);
      },
      verify() {
        const kept = `${COMPONENT} keeps --${ENCRYPTION_FLAG}=${file} and its volumes, since it has served with that and may have encrypted objects. Keep them in its settings.`;
        return file ? Promise.reject(new Error(kept)) : Promise.resolve();
      },
    };
  },
};

/** Whether an API server with the run's encryption config has answered, or now does. */
async function hasServed(entry: JournalEntry, run: Run): Promise<boolean> {
  if (entry.hasServed) return true;
  const target = { component: COMPONENT, socket: entry.socket as string } as const;
  const since = entry.since as number;
  if (digestOf(podOf(await run.host.target.read(MANIFEST))) !== entry.manifest) return false;
  return comesUp(run, target, since, (own) =>
    awaitPod(own, target, 'answering', { since, replacedWithinMs: Infinity }),
  );
}

/** Without the status that marks a temporary manifest. */
function podOf(text: string | undefined): Fields | undefined {
  const { status, ...pod } = parseYamlFields(text ?? '') ?? {};
  return pod.spec ? pod : undefined;
}

const digestOf = (pod: Fields | undefined): string => checksumOf(JSON.stringify(pod ?? {}));
