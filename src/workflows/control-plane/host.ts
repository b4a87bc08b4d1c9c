import type { ClusterSettings } from '../../cluster/settings.ts';
import { nodeDocumentOf } from '../../config/node-spec.ts';
import type { Phases } from '../../config/phases.ts';
import type { Cluster } from '../../control-plane/cluster.ts';
import { imagesOf } from '../../control-plane/images.ts';
import { imageOfPod, tagOfPod } from '../../control-plane/read-pod.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { enforce, ignoreFailures } from '../../preflight/preflight.ts';
import { KUBELET_FOLDER } from '../../support/paths.ts';
import { pullImages } from '../images.ts';
import { type PlanInputs, planNode } from '../node/plan.ts';
import { deferReload } from '../node/reload.ts';
import type { NodeRequest } from '../node/survey.ts';
import { trialIfRisky } from '../node/trial.ts';
import type { JudgedNode } from '../node/vet.ts';
import type { Run } from '../run.ts';
import type { Launch } from './launch.ts';
import type { Pods, Present } from './present.ts';

/** Writes `files` and, given a node, the kubelet's own. Says whether the kubelet must then be started. */
export async function prepareHost(
  run: Run,
  transaction: Transaction,
  request: NodeRequest,
  node: JudgedNode | undefined,
  inputs: PlanInputs & { files: DesiredFile[] },
): Promise<Launch['kubelet']> {
  if (!node) return void (await transaction.apply(await diffFiles(run.host.target, inputs.files)));
  const { changes, start } = await planNode(run, request, node, inputs);
  if (start) await trialIfRisky(run, request, node);
  if (node.service && !node.service.pid) await transaction.guardContents(KUBELET_FOLDER);
  const [now, after] = start ? await deferReload(run.host.target, node, changes) : [changes];
  await run.timed('apply', () => transaction.apply(now));
  return start && { ...start, after };
}

/**
 * Says whether this is the first launch of the control plane. The pods of a run that was killed go on by themselves and
 * may have served since, so what that run did is kept for good.
 */
export async function takeOver(transaction: Transaction, { hasRun, pods }: Present): Promise<boolean> {
  const mayHaveServed = hasRun || (transaction.resumed && Object.keys(pods).length > 0);
  if (mayHaveServed) await transaction.commit();
  return !mayHaveServed;
}

/** The manifests to write, which are none while this node has yet to follow an upgrade of the cluster. */
export function withoutUpgrade({ reporter }: Run, wanted: Pods, present: Present, phases: Phases): Pods {
  const [from, to] = [present.pods, wanted].map((pods) => tagOfPod(pods['kube-apiserver']));
  if (!present.hasRun || phases.alone || !from || !to || from === to) return wanted;
  reporter.warn(`The manifests are left as they are: they run ${from}, and not ${to}. See 'kubeadm upgrade node'.`);
  return {};
}

/** Pulls the images of the pods that are new here, and with `addons` theirs too. The runtime pulls its own pause image. */
export async function pullForLaunch(run: Run, request: NodeRequest, launch: Launch, addons: boolean): Promise<void> {
  const { cluster } = launch.node;
  const before = Object.values(launch.present).map(imageOfPod);
  const images = [
    ...Object.values(launch.wanted).flatMap((pod) => imageOfPod(pod) ?? []),
    ...imagesOf(cluster).flatMap(({ name, image }) =>
      addons && ['coredns', 'kube-proxy'].includes(name) ? [image] : [],
    ),
  ].filter((image) => !before.includes(image));
  const policy = nodeDocumentOf(request.config).nodeRegistration ?? {};
  const findings = await pullImages(run, launch.criSocket, images, policy);
  enforce(ignoreFailures(findings, request.spec.ignoredChecks), run.reporter);
}

export const settingsOf = (cluster: Cluster, kubeletConfig: ClusterSettings['kubeletConfig']): ClusterSettings => ({
  clusterConfig: { ...cluster },
  kubeletConfig,
});
