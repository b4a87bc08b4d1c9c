// Which revision an undo goes back to, and what change of the stored settings that is.
import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../config/stored.ts';
import { fixedPartOf } from '../../control-plane/cluster-settings.render.ts';
import { clusterOfStored } from '../../control-plane/existing.observe.ts';
import type { Revision } from '../../kube/revision.ts';
import { fixedDifferences } from '../../manifests/check.ts';
import { type Cluster, argOf } from '../../manifests/cluster.ts';
import { ENCRYPTION_FLAG } from '../../manifests/encryption.ts';
import { encryptionPath } from '../../manifests/hardening.ts';
import { type Fields, diffFields, isEmpty, mergeFields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import type { Reporter } from '../../support/reporter.ts';
import { type SettingsChange, refuseNewSources } from '../../upgrade/settings-change.ts';
import type { Rollout } from '../record.ts';
import { type Settings, alteredMaps } from '../stored-settings.ts';
import { describeTask } from '../task.ts';
import type { ClusterState } from './plan.observe.ts';

/** `revisions` end with the present settings. */
export function chooseRevision(
  revisions: Revision[],
  { previous, stored }: ClusterState,
  to: number | undefined,
): Revision {
  const number = to ?? beforeLastChange(revisions, previous, stored);
  const revision = revisions.find((item) => item.number === number);
  if (revision) return revision;
  const message =
    to === undefined ? 'The cluster has no earlier revision of its settings' : `There is no revision ${to}`;
  throw new NodebootError('NO_REVISION', message, "'nodeboot rollout history' shows what is kept.");
}

/** An undo does not count as a change to undo, so running it again finishes the first or changes nothing. */
function beforeLastChange(revisions: Revision[], rollout: Rollout | undefined, stored: Settings): number {
  const { number = 0, author } = revisions.at(-1) ?? {};
  const since = revisions.filter((item) => item.number > (rollout?.revision ?? number));
  if (!rollout || since.some((item) => item.author?.request !== rollout.request)) return author?.undoTo ?? number - 1;
  if (rollout.task?.containerdVersion)
    throw new NodebootError(
      'NO_REVISION',
      `The last rollout was of ${describeTask(rollout.task)}, and so made no revision of the cluster's settings`,
      'Roll the earlier version out with --containerd-version. To take the settings back, name a revision with --to.',
    );
  if (rollout.task && !rollout.task.addons) return author?.undoTo ?? number - 1;
  if (rollout.author?.undoTo !== undefined) return rollout.author.undoTo;
  if (author?.request === rollout.request) return number - 1;

  const { change, selector, phase } = rollout;
  const isNewVersion = !!change.kubernetesVersion && change.kubernetesVersion !== stored.cluster.kubernetesVersion;
  const hasOtherAddons = !!change.addons && !isDeepStrictEqual(change.addons.ids, stored.addons ?? {});
  // The cluster never stored this change, though some nodes may have it.
  if (phase !== 'done' && (isNewVersion || hasOtherAddons || alteredMaps(change, stored).length > 0)) return number;
  if (!selector) return author?.undoTo ?? number - 1;
  throw new NodebootError(
    'NO_REVISION',
    `The last rollout was for ${selector} alone, and so made no revision of the cluster's settings`,
    'Roll the earlier values out with the same --selector. To take the whole cluster back, name a revision with --to.',
  );
}

/**
 * The merge patches that make the stored settings those of a revision. What no rollout can change stays. `hasCarried`
 * says that the cluster or one of its control planes has files from a rollout.
 */
export function patchesTo(
  { settings }: Revision,
  stored: Settings,
  hasCarried: boolean,
  reporter: Reporter,
): Pick<SettingsChange, 'kubelet' | 'cluster' | 'files'> {
  const present = stored.cluster;
  const earlier = withKeptEncryption(clusterOfStored(settings.clusterConfig), present, reporter);
  const kept = fixedDifferences(present, earlier).filter((field) => field !== 'kubernetesVersion');
  if (kept.length > 0)
    reporter.warn(`A rollout cannot change ${kept.join(', ')}, so that stays as it is.`, 'SETTING_OUTRANKED');
  const { controlPlaneEndpoint } = kept.includes('controlPlaneEndpoint') ? present : earlier;
  const wanted = mergeFields(
    { ...earlier },
    { ...fixedPartOf(present), controlPlaneEndpoint, encryptionAlgorithm: undefined },
  );
  refuseNewSources(present, wanted);
  refuseNewSources(stored.kubelet, settings.kubeletConfig);
  const patchOf = (from: object, to: object): Fields | undefined =>
    [diffFields(asStored(from) as Fields, asStored(to) as Fields)].find((patch) => !isEmpty(patch));
  const files = settings.files ?? (hasCarried ? { id: '', paths: [] } : undefined);
  return { cluster: patchOf(present, wanted), kubelet: patchOf(stored.kubelet, settings.kubeletConfig), files };
}

/** An API server without the flag could read no Secret. */
function withKeptEncryption(earlier: Cluster, present: Cluster, reporter: Reporter): Cluster {
  const value = argOf(present.apiServer, ENCRYPTION_FLAG);
  if (value !== encryptionPath(present) || argOf(earlier.apiServer, ENCRYPTION_FLAG)) return earlier;
  reporter.warn('Secrets stay encrypted.', 'SETTING_OUTRANKED');
  const extraArgs = [...(earlier.apiServer.extraArgs ?? []), { name: ENCRYPTION_FLAG, value }];
  return { ...earlier, apiServer: { ...earlier.apiServer, extraArgs } };
}
