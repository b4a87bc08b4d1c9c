import { find } from '../../cluster/api.ts';
import { type Node, nodePath } from '../../cluster/objects.ts';
import { COMPONENTS, type Component } from '../../control-plane/static-pod.ts';
import type { Access } from '../../pki/kubeconfig.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { inBackground, sleep } from '../../support/waiting.ts';
import { adminAccess, localAccess } from '../control-plane/admin.ts';
import { type Launch, awaitRegistered, launchPods } from '../control-plane/launch.ts';
import { awaitHealthPort, awaitSettled } from '../node/start.ts';
import type { Run } from '../run.ts';
import type { Design, Setting } from './cluster.ts';
import { writeLater } from './credentials.ts';

// Within this time a component that has a bad flag has shown it, and nobody has had the use of the cluster.
const BAD_FLAG_MS = 3000;

/** `keep` is given for a first launch, which is past undoing once its API server serves. */
export async function startPods(
  run: Run,
  transaction: Transaction,
  { phases }: Setting,
  { kubelet, credentials }: Design,
  launch: Launch,
  keep: (() => void) | undefined,
): Promise<void> {
  if (!phases.runs('wait-control-plane')) {
    return launchPods(run, transaction, launch, [...COMPONENTS], ({ waiting }) => awaitSettled(run, kubelet, waiting));
  }
  const readAdmin = async (): Promise<Access> =>
    localAccess(await adminAccess(credentials.read), { ...launch.present, ...launch.wanted });
  const { later } = credentials;
  // Credentials that are on the host already may be unusable, which is better found before the kubelet starts.
  const known = later.length > 0 ? undefined : await readAdmin();
  const nodeBefore = known && launch.kubelet && !keep ? await nodeAsItIs(run, known, launch.node.nodeName) : undefined;
  const first: Component[] = keep ? ['etcd', 'kube-apiserver'] : ['etcd'];

  await launchPods(run, transaction, launch, later.length > 0 ? [] : first, async (pilot) => {
    // A manifest that came between the kubelet's first look at the folder and its watch would wait 20 s for the next.
    if (later.length > 0) await awaitHealthPort(run, kubelet, pilot.waiting);
    await writeLater(run, transaction, pilot, later);
    const admin = (launch.credentials = known ?? (await readAdmin()));
    if (!keep) {
      await pilot.until('running', 'etcd');
      await pilot.roll('kube-apiserver');
    }
    await pilot.until('answering', 'etcd', 'kube-apiserver');
    // Started sooner, these two take CPU from the API server, and then back off for seconds before they lead.
    await pilot.roll('kube-controller-manager', 'kube-scheduler');
    const healthy = inBackground(pilot.until('healthy', ...COMPONENTS));
    if (keep) {
      const serving = pilot.until('healthy', 'kube-apiserver').then(() => sleep(BAD_FLAG_MS, pilot.waiting.signal));
      await Promise.race([healthy, serving]);
      keep();
      await transaction.commit();
    }
    await healthy;
    await awaitRegistered(run, pilot, admin, launch.node.nodeName, nodeBefore);
  });
}

async function nodeAsItIs(run: Run, admin: Access, name: string): Promise<Node | undefined> {
  const api = run.connect(admin);
  return find<Node>(api, nodePath(name), run.signal)
    .catch(() => undefined)
    .finally(() => api.close());
}
