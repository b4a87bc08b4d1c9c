import { type EtcdMember, initialClusterOf, memberAt } from '../../cluster/etcd.ts';
import { etcdIdentity } from '../../control-plane/etcd.ts';
import { COMPONENTS } from '../../control-plane/static-pod.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { withAbort } from '../../support/waiting.ts';
import { adminAccess, localAccess } from '../control-plane/admin.ts';
import { renderPods } from '../control-plane/files.ts';
import { asFirstLaunch } from '../control-plane/first-launch.ts';
import { type Launch, type Pilot, awaitRegistered, launchBlind, launchPods } from '../control-plane/launch.ts';
import { awaitSettled } from '../node/start.ts';
import { type Run, recordChanges } from '../run.ts';
import type { Joining } from './control-plane.ts';
import { type EtcdContact, withdrawMember } from './etcd-member.ts';

/** `joined` is given when this node's etcd has yet to become a voting member. */
type Start = (
  run: Run,
  transaction: Transaction,
  joining: Joining,
  launch: Launch,
  joined: EtcdContact | undefined,
  isFirst: boolean,
) => Promise<void>;

export const rehearseStart: Start = async (run, transaction, joining, launch, joined) => {
  const { peerUrl } = etcdIdentity(joining.node);
  if (joined && !memberAt(joined.members, peerUrl)) {
    await enrol(run, joining, launch, [...joined.members, { ID: '0', peerURLs: [peerUrl] }]);
  }
  await launchBlind(run, transaction, launch);
};

export const startControlPlane: Start = (run, transaction, joining, launch, joined, isFirst) => {
  if (!joined && !launch.kubelet && !joining.phases.runs('wait-control-plane'))
    return launchBlind(run, transaction, launch);
  const start = (): Promise<void> => startPods(run, transaction, joining, launch, joined);
  if (!isFirst || !(joined || launch.kubelet)) return start();

  return asFirstLaunch(run, launch, async (keep) => {
    try {
      await start();
    } catch (error) {
      // The member goes while its etcd still runs. Stopping one that has a vote could cost the cluster its quorum.
      if (joined && !(await withdrawMember(run, joined.etcd, etcdIdentity(joining.node).peerUrl))) {
        keep();
        await transaction.commit();
      }
      throw error;
    }
  });
};

/** Notes the new member, and gives its etcd the list of all members that it needs for its first start. */
async function enrol(
  run: Run,
  { node, present, request, read }: Joining,
  launch: Launch,
  members: EtcdMember[],
): Promise<void> {
  const { name, peerUrl } = etcdIdentity(node);
  const initialCluster = initialClusterOf(members, peerUrl, name);
  const inputs = { node, present: present.pods, patches: request.patches, read, initialCluster };
  Object.assign(launch.wanted, await renderPods(run, ['etcd'], inputs));
  recordChanges(run, [{ action: 'add-etcd-member', target: peerUrl }]);
}

async function startPods(
  run: Run,
  transaction: Transaction,
  joining: Joining,
  launch: Launch,
  joined?: EtcdContact,
): Promise<void> {
  const { node, phases, contact, present, kubelet, read } = joining;
  const { peerUrl } = etcdIdentity(node);
  if (joined && !present.hasRun) {
    run.reporter.step('Adding this node to etcd as a learner');
    await enrol(run, joining, launch, await joined.etcd.addLearner(peerUrl, run));
  }
  const waits = phases.runs('wait-control-plane');
  const admin = waits ? localAccess(await adminAccess(read), { ...launch.present, ...launch.wanted }) : undefined;

  await launchPods(run, transaction, { ...launch, credentials: admin }, ['etcd'], async (pilot) => {
    if (joined) await promote(pilot, joined, peerUrl);
    if (!admin) {
      await pilot.roll(...COMPONENTS.slice(1));
      return launch.kubelet && awaitSettled(run, kubelet, pilot.waiting);
    }
    await pilot.until('running', 'etcd');
    await pilot.roll('kube-apiserver');
    await pilot.until('answering', 'kube-apiserver');
    await pilot.roll('kube-controller-manager', 'kube-scheduler');
    await pilot.until('healthy', ...COMPONENTS);
    await awaitRegistered(run, pilot, admin, node.nodeName, contact.node);
  });
}

/** An API server cannot use a learner, so this comes before it starts. */
async function promote(pilot: Pilot, { etcd }: EtcdContact, peerUrl: string): Promise<void> {
  await pilot.until('running', 'etcd');
  const { reporter, signal: parent } = pilot.waiting;
  reporter.step('Waiting for etcd to catch up, to give it a vote');
  await withAbort(parent, (signal) => {
    const promotion = etcd.promote(peerUrl, {
      signal,
      reporter: { ...reporter, step: (message) => reporter.debug(message) },
    });
    return Promise.race([
      promotion,
      pilot.crashOf('etcd', signal).catch((error: Error) => (signal.aborted ? promotion : Promise.reject(error))),
    ]);
  });
}
