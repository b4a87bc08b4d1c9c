import * as z from 'zod/mini';
import { diffFile, isFileChange, planWrite } from '../engine/files.ts';
import { KUBELET_REPLACED, memberId } from '../engine/ids.ts';
import { planCopy, writeWithCopies } from '../engine/kinds/file.kind.ts';
import type { Change, FileChange, JournalEntry, Kind, Resource, View } from '../engine/resource.ts';
import { findLostEdits, isSamePod } from '../manifests/edits.ts';
import { PENDING_MEMBERS } from '../manifests/etcd.render.ts';
import { tagOfPod } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { checksumOf } from '../support/checksum.ts';
import type { Fields } from '../support/data.ts';
import { WRITTEN_FOLDER } from '../support/paths.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { type PodStart, type PodTarget, REPLACED_WITHIN_MS } from './await-pod.observe.ts';
import { withDisruptionLock } from './disruption.ts';
import { type NewPod, isPodReliedOn, mayHaveServed, planPodEntry, undoPod } from './pod-journal.apply.ts';
import { refuseEdits, refuseOtherData, refuseSecondManifest } from './refusals.ts';
import { freeHeldPod, stopBeforeWrite, temporaryManifestOf } from './stop-pod.apply.ts';

/** The manifest of a static pod, whose path is its id. Its output is a `PodStart`, if the manifest was written. */
export interface StaticPod extends Resource, PodTarget, NewPod {
  /** What kubeadm would have written for the settings that the cluster has had. */
  originals?: Fields[];
  overwriteEdits?: boolean;
  /** The pod as a file once had it. It may hold somebody's edits, so no copy of it is kept as nodeboot's own. */
  text?: string;
}

function podOf({ pod }: StaticPod, { outputs }: View): Fields {
  const list = JSON.stringify(outputs.get(memberId('learner')) ?? '').slice(1, -1);
  return JSON.parse(JSON.stringify(pod).replace(PENDING_MEMBERS, () => list)) as Fields;
}

export const kind: Kind<StaticPod> = {
  scope: 'file',
  around: withDisruptionLock,
  async compare(resource, view) {
    const { target } = view.host;
    const { component, text: verbatim, originals = [] } = resource;
    const path = manifestPath(component);
    const pod = podOf(resource, view);
    const text = await target.read(path);
    const present = parseYamlFields(text ?? '');
    // Any other text could restart the pod, so a manifest that says the same is left alone.
    const isSame = present !== undefined && isSamePod(pod, present);
    const isPending = !isSame && JSON.stringify(resource.pod).includes(PENDING_MEMBERS);
    const plan = async (file: string): Promise<FileChange[]> => {
      const changes = await diffFile(target, { path: file, content: verbatim ?? toYaml(pod), mode: 0o600 });
      return isPending ? changes.map((change) => ({ ...change, content: undefined })) : changes;
    };
    const copy = verbatim ? [] : (await plan(WRITTEN_FOLDER + path)).map((change) => ({ ...change, hidden: true }));
    if (isSame) return [...(await planPause(resource, view, text!)), ...copy];

    const [write] = await plan(path);
    const entries = await planPodEntry(view, resource, present ? undefined : resource);
    const ofPod = entries.map((entry) => ({ ...entry, nextTag: tagOfPod(pod), replaces: text && checksumOf(text) }));
    const change = {
      ...write!,
      entries: [...(write?.entries ?? []), ...ofPod, ...(present ? [undoEntry(path, text!)] : [])],
    };
    if (!text?.trim()) return [change, ...copy];
    const written = parseYamlFields((await target.read(WRITTEN_FOLDER + path)) ?? '');
    const edits = present ? findLostEdits(present, pod, originals, written) : {};
    const ofEdits = edits && !resource.overwriteEdits ? refuseEdits(component, edits, present) : undefined;
    const refusal =
      (present && component === 'etcd' ? refuseOtherData(present, pod) : undefined) ??
      ofEdits ??
      (await refuseSecondManifest(target, component));
    return [...(edits ? await planCopy(view, path, text) : []), { ...change, refusal }, ...copy];
  },
  async apply(resource, changes, step) {
    const { id, component } = resource;
    let isHeld = false;
    if (changes.some(({ target }) => target === manifestPath(component))) {
      const wasThere = (await step.read(manifestPath(component))) !== undefined;
      if (await step.host.initSystem()) step.reporter.step(`${wasThere ? 'Restarting' : 'Starting'} ${component}`);
      if (wasThere) isHeld = (await stopBeforeWrite(step, resource))?.isHeld ?? false;
      step.outputs.set(id, {
        since: Date.now(),
        replacedWithinMs: wasThere ? REPLACED_WITHIN_MS : 0,
        hasNewManifest: wasThere,
      } satisfies PodStart);
    }
    await writeWithCopies(changes.filter(isFileChange), step, toYaml(podOf(resource, step)));
    if (!isHeld) return;
    step.outputs.set(KUBELET_REPLACED, Date.now());
    await freeHeldPod(step, resource);
  },

  entrySchema: () =>
    z.object({
      target: z.string().check(z.regex(/^[a-z0-9][a-z0-9.-]*$/)),
      since: z.number(),
      isNew: z.boolean(),
      newData: z.optional(z.string()),
    }),
  undo: undoPod,
  isReliedOn: isPodReliedOn,
  isPastUndo: mayHaveServed,
};

/**
 * An API server is away while its etcd is replaced. It would let requests stall, and the kubelet asks it about the new
 * pod before it starts that.
 */
async function planPause(resource: StaticPod, view: View, text: string): Promise<Change[]> {
  const { component } = resource;
  if (component !== 'kube-apiserver' || view.planned(manifestPath('etcd'))?.action !== 'write') return [];
  const entries = await planPodEntry(view, resource);
  if (!entries[0]?.wasRunning) return [];
  const write = await planWrite(view.host.target, manifestPath(component), 0o600, text);
  return [
    {
      action: 'restart',
      target: component,
      note: '(with its etcd)',
      entries: [...entries, undoEntry(manifestPath(component), text)],
    },
    { ...write, hidden: true },
  ];
}

/** The temporary manifest of an undo that is killed must not be taken for somebody's edit. */
const undoEntry = (target: string, text: string): JournalEntry => ({
  kind: 'file',
  target,
  existed: true,
  written: [checksumOf(temporaryManifestOf(text))],
});
