// Why going back to a generation would not be safe.
import { isSamePod } from '../control-plane/edits.ts';
import { flagOfPod, versionOfPod } from '../control-plane/read-pod.ts';
import { SKEW_CHECK, checkSkew } from '../control-plane/skew.ts';
import { COMPONENTS, manifestPath } from '../control-plane/static-pod.ts';
import { type DesiredFile, diffFile } from '../engine/files.ts';
import type { Generation } from '../engine/generations.ts';
import { checksumAt } from '../engine/journal.ts';
import { minorOf } from '../kubelet/version.ts';
import { hasExpired } from '../pki/cluster-pki.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { isRecord, podsIn } from '../render/rollback.ts';
import { askCluster } from '../resources/cluster/admin-api.ts';
import type { Run } from '../run/run.ts';
import { adminClient } from '../state/admin.ts';
import type { Pods } from '../state/pods.ts';
import type { Fields } from '../support/data.ts';
import { type Finding, fail, fatal, unknown, warn } from '../support/findings.ts';
import { silentReporter } from '../support/reporter.ts';
import { neighboursOf, readLiveCluster } from './upgrade/cluster.ts';

/** The files that are neither as the change left them nor as they were before it. */
export async function findEditedSince(
  { host: { target } }: Run,
  files: DesiredFile[],
  written: Generation['written'],
  present: Pods,
): Promise<string[]> {
  const earlier = podsIn(files);
  const isBack = (path: string): boolean =>
    COMPONENTS.some((name) => manifestPath(name) === path && isSamePod(earlier[name] ?? {}, present[name] ?? {}));
  const edited: string[] = [];
  for (const file of files.filter(({ path }) => !isRecord(path) && !isBack(path))) {
    const checksum = await checksumAt(target, file.path);
    if (checksum && !written?.[file.path]?.includes(checksum) && (await diffFile(target, file)).length > 0)
      edited.push(file.path);
  }
  return edited;
}

export function checkLifetimes(files: DesiredFile[]): Finding[] {
  return files
    .filter((file) => 'content' in file)
    .flatMap(({ path, content }) => {
      const embedded = /client-certificate-data: (\S+)/.exec(content)?.[1];
      const [certificate] = parseCertificates(embedded ? Buffer.from(embedded, 'base64').toString() : content);
      return certificate && hasExpired(certificate)
        ? [fatal('Certificates', `The earlier ${path} has expired`, 'Make the change that you want anew.')]
        : [];
    });
}

/** Whether the earlier API server could read all that has been stored since. `newest` is the newest that has run here. */
export function checkStoredData(earlier: Fields | undefined, present: Fields | undefined, newest: string): Finding[] {
  if (!earlier) return [];
  const [check, version] = ['StoredData', versionOfPod(earlier) ?? ''];
  const findings: Finding[] = [];
  const encryption = flagOfPod(present, 'encryption-provider-config');
  if (encryption && encryption !== flagOfPod(earlier, 'encryption-provider-config')) {
    const hint =
      'Put the identity provider first in it and write every such object again, before you ignore this check.';
    findings.push(
      fail(
        check,
        `The earlier API server does not have ${encryption}, and could not read what is encrypted with that`,
        hint,
      ),
    );
  }
  const oldestReader = Math.max(
    minorOf(newest) - 1,
    minorOf(flagOfPod(present, 'min-compatibility-version') ?? '') || 0,
  );
  if (minorOf(version) < oldestReader)
    findings.push(
      fail(
        check,
        `${newest} has stored objects that no API server before 1.${oldestReader} is sure to read, and the earlier one is ${version}`,
        'Only a restore of a snapshot goes further back.',
      ),
    );
  return findings;
}

/** Whether the rest of the cluster allows an older API server. `own` is this node's kubelet. */
export async function checkNeighbours(
  run: Run,
  version: string,
  own: { name: string; version: string },
): Promise<Finding[]> {
  const asked = await askCluster(
    run,
    adminClient(run),
    (api, signal) => readLiveCluster({ ...run, signal, reporter: silentReporter }, api),
    10_000,
  );
  // An API server that does not answer is a reason to go back.
  if (!asked)
    return [
      ...checkSkew(version, { apiServers: [], kubelets: [own] }).filter(({ outcome }) => outcome === 'fail'),
      unknown(SKEW_CHECK, 'The API server does not answer, so the other nodes are not checked'),
    ];
  const neighbours = neighboursOf(asked.answer, own);
  const others = neighbours.apiServers.filter((server) => server.version !== version).map(({ name }) => name);
  return [
    ...checkSkew(version, neighbours),
    ...(others.length > 0
      ? [warn(SKEW_CHECK, `Not at ${version}: ${others.join(', ')}`, "Run 'nodeboot rollback' there too.")]
      : []),
  ];
}
