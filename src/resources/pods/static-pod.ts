import * as z from 'zod/mini';
import { findLostEdits, isSamePod, settingsThatKeep } from '../../control-plane/edits.ts';
import { dataDirOfPod } from '../../control-plane/read-pod.ts';
import { COMPONENTS, manifestPath } from '../../control-plane/static-pod.ts';
import { diffFile } from '../../engine/files.ts';
import type { FileChange, Kind, Resource, View } from '../../engine/resource.ts';
import type { Fields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { WRITTEN_FOLDER } from '../../support/paths.ts';
import { parseYamlFields, toYaml } from '../../support/yaml.ts';
import { planCopy, writeWithCopies } from '../file.ts';
import { memberId } from '../ids.ts';
import { type PodStart, type PodTarget, REPLACED_WITHIN_MS } from './await-pod.ts';
import { type NewPod, hasPodTakenHold, mayHaveServed, planPodEntry, undoPod } from './pod-journal.ts';

/** The manifest of a control plane's component. Its output is a `PodStart`, if the manifest was written. */
export interface StaticPod extends Resource, PodTarget, NewPod {
  /** What kubeadm would have written for the settings that the cluster has had. */
  originals: Fields[];
  overwriteEdits?: boolean;
}

/** Stands in etcd's manifest for the list of members, which is known only once this one has been added. */
export const PENDING_MEMBERS = '$(PENDING_MEMBERS)';

function podOf({ pod }: StaticPod, { outputs }: View): Fields {
  const list = JSON.stringify(outputs.get(memberId('learner')) ?? '').slice(1, -1);
  return JSON.parse(JSON.stringify(pod).replace(PENDING_MEMBERS, () => list)) as Fields;
}

export const kind: Kind<StaticPod, FileChange> = {
  scope: 'file',
  async compare(resource, view) {
    const { target } = view.host;
    const path = manifestPath(resource.component);
    const pod = podOf(resource, view);
    const text = await target.read(path);
    const present = parseYamlFields(text ?? '');
    // Any other text could restart the pod, so a manifest that says the same is left alone.
    const isSame = present !== undefined && isSamePod(pod, present);
    const isPending = !isSame && JSON.stringify(resource.pod).includes(PENDING_MEMBERS);
    const plan = async (file: string): Promise<FileChange[]> => {
      const changes = await diffFile(target, { path: file, content: toYaml(pod), mode: 0o600 });
      return isPending ? changes.map((change) => ({ ...change, content: undefined })) : changes;
    };
    const copy = (await plan(WRITTEN_FOLDER + path)).map((change) => ({ ...change, hidden: true }));
    if (isSame) return copy;

    const [write] = await plan(path);
    const ofPod = await planPodEntry(view, resource, present ? undefined : resource);
    const change = { ...write!, entries: [...(write?.entries ?? []), ...ofPod] };
    if (!text?.trim()) return [change, ...copy];
    const written = parseYamlFields((await target.read(WRITTEN_FOLDER + path)) ?? '');
    const edits = present ? findLostEdits(present, pod, [...(written ? [written] : []), ...resource.originals]) : {};
    const ofEdits = edits && !resource.overwriteEdits ? refuseEdits(resource, edits, present) : undefined;
    const refusal = (present && refuseOtherData(present, pod)) ?? ofEdits;
    return [...(edits ? await planCopy(view, path, text) : []), { ...change, refusal }, ...copy];
  },
  async apply(resource, changes, step) {
    const { id, component } = resource;
    const isWritten = changes.some(({ target }) => target === manifestPath(component));
    const wasThere = (await step.read(manifestPath(component))) !== undefined;
    if (isWritten) {
      const start: PodStart = { since: Date.now(), replacedWithinMs: wasThere ? REPLACED_WITHIN_MS : 0 };
      step.outputs.set(id, start);
      if (await step.host.initSystem()) step.reporter.step(`${wasThere ? 'Restarting' : 'Starting'} ${component}`);
    }
    await writeWithCopies(changes, step, toYaml(podOf(resource, step)));
  },

  entrySchema: () =>
    z.object({ target: z.enum(COMPONENTS), since: z.number(), isNew: z.boolean(), newData: z.optional(z.string()) }),
  undo: undoPod,
  hasTakenHold: hasPodTakenHold,
  isPastUndo: mayHaveServed,
};

function refuseOtherData(present: Fields, wanted: Fields): NodebootError | undefined {
  const [from, to] = [present, wanted].map(dataDirOfPod);
  if (!from || from === to) return undefined;
  return new NodebootError(
    'ETCD_DATA_MOVED',
    `${manifestPath('etcd')} has etcd keep its data in ${from}, and this run would start it on ${to ?? 'other data'}`,
    `If ${from} is the data to keep, as after a restore, say so in the ClusterConfiguration:\n${toYaml({ etcd: { local: { dataDir: from } } })}Nothing was changed.`,
  );
}

function refuseEdits({ component }: StaticPod, edits: Fields, present: Fields | undefined): NodebootError {
  const { config, patch } = present ? settingsThatKeep(edits, component, present) : {};
  const ways = [
    config &&
      `To keep that, add to the ClusterConfiguration ('kubectl -n kube-system get cm kubeadm-config -o yaml' shows it):\n${config}`,
    patch && `To keep ${config ? 'the rest' : 'that'}, give --patches a folder with ${component}.yaml:\n${patch}`,
    `To replace the manifest and save a copy of it, add --overwrite-edits. Nothing was changed.`,
  ];
  const message = `${manifestPath(component)} ${present ? 'was edited by hand, and this run would lose the edit' : 'is not a YAML mapping'}`;
  return new NodebootError('MANIFEST_EDITED', message, ways.filter(Boolean).join(''));
}
