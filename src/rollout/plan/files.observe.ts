// From the files that a command names to the set that the cluster is to have.
import { type KeyObject, createPublicKey, randomBytes } from 'node:crypto';
import { type SealedSet, fetchRecipients, listSets, missingSet, seal, setOf } from '../../cluster/file-sets.ts';
import { MAX_CONFIG_BYTES, decodeText } from '../../config/decode.ts';
import { invalidConfig } from '../../config/problems.ts';
import { splitFilePair } from '../../config/values.ts';
import { type CarriedFile, componentsUsing, findRefusal } from '../../manifests/carried-files.ts';
import type { Cluster } from '../../manifests/cluster.ts';
import { compareText, lastByKey } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { KUBERNETES_FOLDER } from '../../support/paths.ts';
import { retry } from '../../support/waiting.ts';
import { type SettingsChange, clusterAfter } from '../../upgrade/settings-change.ts';
import type { Settings } from '../stored-settings.ts';
import { specOf } from './options.ts';
import type { Planner } from './plan.observe.ts';

// Encrypted and encoded, they must fit into a Secret.
const MAX_BYTES = 2 ** 19;

export interface PlannedFiles {
  files: NonNullable<SettingsChange['files']>;
  /** To store before the rollout begins, unless the cluster has it. */
  newSet?: SealedSet;
}

/** The stored files with the given ones laid over them, and without those that no component uses after the change. */
export async function planFiles(
  run: Planner,
  change: SettingsChange,
  stored: Settings,
): Promise<PlannedFiles | undefined> {
  const cluster = clusterAfter(change, stored.cluster);
  const given = await readGiven(run, cluster);
  const { id = '', paths = [] } = stored.files ?? {};
  const used = paths.filter((path) => componentsUsing(cluster, path).length > 0);
  if (given.length === 0 && (!change.cluster || used.length === paths.length)) return undefined;

  const sets = await retry(run, () => listSets(run.api, run.signal));
  const present = sets.find((set) => set.id === id)?.files ?? [];
  const staying = used.filter((path) => !given.some((file) => file.path === path));
  const kept = present.filter(({ path }) => staying.includes(path));
  if (kept.length < staying.length) throw missingSet(id);
  const salt = sets[0]?.salt ?? randomBytes(32).toString('hex');
  const recipients = given.length > 0 ? await findRecipients(run, cluster) : [];
  const sealed = await Promise.all(given.map((file) => seal(file, salt, recipients)));
  const set = setOf(
    salt,
    [...kept, ...sealed].sort((a, b) => compareText(a.path, b.path)),
  );
  if (JSON.stringify(set).length > 1.5 * MAX_BYTES) throw tooLarge();
  const files = { id: set.id, paths: set.files.map(({ path }) => path), given: given.map(({ path }) => path) };
  return { files, newSet: set.id && !sets.some((other) => other.id === set.id) ? set : undefined };
}

const tooLarge = (): Error =>
  invalidConfig(
    [`The cluster's files would be larger than ${MAX_BYTES / 1024} KiB in all`],
    'Check that these are the right files.',
  );

async function readGiven({ config, host }: Planner, cluster: Cluster): Promise<CarriedFile[]> {
  const files: CarriedFile[] = [];
  for (const pair of specOf(config).files ?? []) {
    const { source, path } = splitFilePair(pair);
    const bytes = await host.files.readBytes(source, MAX_CONFIG_BYTES + 1);
    if (!bytes) throw invalidConfig([`${source} does not exist`], 'Check the part of --file before the colon.');
    if (bytes.length > MAX_BYTES) throw tooLarge();
    const file = { path, content: decodeText(source, bytes) };
    const onlyText = 'A rollout carries text. Check that this is the right file.';
    if (!file.content.trim()) throw invalidConfig([`${source} is empty`], onlyText);
    if (file.content.includes('\uFFFD')) throw invalidConfig([`${source} is not UTF-8 or UTF-16`], onlyText);
    const refusal = findRefusal(file, cluster.certificatesDir);
    if (refusal)
      throw invalidConfig(
        [`${path} ${refusal}`],
        `A rollout carries only what a component reads, to a place such as ${KUBERNETES_FOLDER}/audit/policy.yaml.`,
      );
    if (componentsUsing(cluster, path).length === 0)
      throw invalidConfig(
        [`No component mounts ${path}`],
        'Add it or its folder to extraVolumes, in a file that --config names.',
      );
    files.push(file);
  }
  if (lastByKey(files, ({ path }) => path).length < files.length)
    throw invalidConfig(['Two files are given for one path'], 'Name each path once.');
  return files;
}

async function findRecipients(run: Planner, { certificatesDir }: Cluster): Promise<KeyObject[]> {
  const own = run.isLocal && (await run.host.target.read(`${certificatesDir}/sa.pub`));
  const keys = own ? [createPublicKey(own)] : await retry(run, () => fetchRecipients(run.api, run.signal));
  if (keys.length > 0) return keys;
  const message = 'The cluster does not publish its service-account key, to which the files are encrypted';
  throw new NodebootError('USAGE', message, 'Run this on a control plane, without --kubeconfig.');
}
