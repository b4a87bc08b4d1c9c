import { dirname } from 'node:path';
import { type Etcd, type EtcdMember, findEtcdUrls, memberAt } from '../../cluster/etcd.ts';
import { ETCD_URL_ANNOTATION } from '../../control-plane/etcd.ts';
import { flagOfPod } from '../../control-plane/read-pod.ts';
import type { ReadFile } from '../../pki/cluster-pki.ts';
import { NodebootError } from '../../support/errors.ts';
import { PKI_FOLDER } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { withDeadline } from '../../support/waiting.ts';
import { adminAccess } from '../control-plane/admin.ts';
import { openEtcd, removalHint } from '../control-plane/etcd-client.ts';
import { dataDirOf, readPods } from '../control-plane/present.ts';
import { readRecord } from '../control-plane/record.ts';
import type { Run } from '../run.ts';
import type { ResetSpec, Step } from './step.ts';

const ASK_MS = 5000;
const REMOVE_MS = 30_000;

/** Takes this node out of a stacked etcd, while its vote still counts. A cluster that is down is only a warning. */
export async function memberSteps(run: Run, spec: ResetSpec): Promise<Step[]> {
  const { target } = run.host;
  const { etcd: pod } = await readPods(target);
  const peerUrl = flagOfPod(pod, 'initial-advertise-peer-urls');
  if (!peerUrl || target.root !== '/') return [];
  const own = flagOfPod(pod, 'advertise-client-urls')?.split(',') ?? [];

  const certificatesDir = dirname(dirname(flagOfPod(pod, 'trusted-ca-file') ?? `${PKI_FOLDER}/etcd/ca.crt`));
  const read: ReadFile = (path) => target.read(path);
  const ask = async <T>(
    urls: string[],
    ms: number,
    call: (etcd: Etcd, signal: AbortSignal) => Promise<T>,
  ): Promise<T> => {
    const etcd = await openEtcd(run, urls, certificatesDir, read);
    return withDeadline(run.signal, ms, (signal) => call(etcd, signal)).finally(() => etcd.close());
  };
  const leave =
    (member: EtcdMember | undefined) =>
    (error: unknown): false => {
      if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
      const how = member ? removalHint(member) : "see 'etcdctl member list' and 'member remove' there";
      run.reporter.warn(
        `The etcd member ${peerUrl} is not removed: ${error.message}. If the cluster has other control planes, ${how}.`,
      );
      return false;
    };

  const urls = [...new Set([...own, ...(await otherUrls(run, spec))])];
  const members = await ask(urls, ASK_MS, (etcd, signal) => etcd.members({ signal, reporter: silentReporter })).catch(
    leave(undefined),
  );
  const member = members && memberAt(members, peerUrl);
  const voters = members ? members.filter((other) => other !== member && !other.isLearner) : [];
  if (!member || voters.length === 0) return [];
  const remove = (etcd: Etcd, signal: AbortSignal): Promise<boolean> =>
    etcd.remove(peerUrl, { signal, reporter: run.reporter });
  const perform = (): Promise<boolean> =>
    ask(
      voters.flatMap(({ clientURLs = [] }) => clientURLs),
      REMOVE_MS,
      remove,
    ).catch(leave(member));
  return [{ action: 'remove-etcd-member', target: peerUrl, perform }];
}

/** For when this node's own etcd is down. */
async function otherUrls(run: Run, { kubeconfig }: ResetSpec): Promise<string[]> {
  try {
    const api = run.connect(await adminAccess((path) => run.host.target.read(path), kubeconfig));
    return await withDeadline(run.signal, ASK_MS, (signal) => findEtcdUrls(api, ETCD_URL_ANNOTATION, signal)).finally(
      () => api.close(),
    );
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    run.reporter.debug(error.message);
    return [];
  }
}

/** Only etcd's own folder goes, and not a snapshot that somebody keeps beside it. */
export async function dataSteps({ host: { target } }: Run): Promise<Step[]> {
  const dataDir = dataDirOf(await readPods(target), await readRecord(target).catch(() => undefined));
  const path = `${dataDir}/member`;
  return dataDir && (await target.lstat(path))
    ? [{ action: 'remove', target: path, perform: () => target.removeTree(path) }]
    : [];
}
