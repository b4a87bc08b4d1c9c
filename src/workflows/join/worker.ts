import { type NodeKey, createNodeKey, requestCertificate } from '../../cluster/csr.ts';
import { awaitHeartbeat } from '../../cluster/heartbeat.ts';
import type { Api } from '../../cluster/api.ts';
import type { DiscoverySpec } from '../../config/discovery-spec.ts';
import type { Phases } from '../../config/phases.ts';
import type { RunSpec } from '../../config/run-spec.ts';
import { detectNodeName } from '../../detect/detect.ts';
import { pinsOf } from '../../pki/inspect.ts';
import type { Access } from '../../pki/kubeconfig.ts';
import type { Change } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { KUBELET_FOLDER } from '../../support/paths.ts';
import { inBackground } from '../../support/waiting.ts';
import { credentialFiles, kubeconfigFile, servingFiles } from '../node/credentials.ts';
import { isUsable } from '../node/identity.ts';
import { awaitReady, patchChange, patchFor, patchNode } from '../node/node-object.ts';
import { type NodePlan, planNode } from '../node/plan.ts';
import { deferReload } from '../node/reload.ts';
import { type KubeletStart, changesOfStart, startKubelet } from '../node/start.ts';
import type { NodeRequest } from '../node/survey.ts';
import { trialIfRisky } from '../node/trial.ts';
import { type JudgedNode, vetNode } from '../node/vet.ts';
import { type Run, recordChanges } from '../run.ts';
import { admit } from './admission.ts';
import { type Contact, hangUp, prepareContact, reasonToRestart } from './contact.ts';
import { caFile } from './trust.ts';

export async function joinWorker(
  run: Run,
  request: NodeRequest,
  transaction: Transaction,
  discovery: DiscoverySpec,
  runSpec: RunSpec,
  phases: Phases,
): Promise<void> {
  const name = detectNodeName(run.host, request.spec.given.nodeName).value;
  const reachCluster = await prepareContact(run, discovery, request.past, name);

  // The host and the cluster are examined at the same time.
  const contacting = inBackground(reachCluster());
  let asNode: Api | undefined;
  try {
    const vetting = inBackground(
      vetNode(run, request, inBackground(contacting.then(({ settings }) => settings)), { patient: !runSpec.dryRun }),
    );
    const nodeKey = isUsable(request.past.identity) ? undefined : inBackground(createNodeKey(name));
    const node = await vetting;
    const contact = await contacting;
    await admit(run, request, node, contact);
    if (!phases.runs('kubelet-start')) return;

    const plan = await planJoin(run, request, node, contact, discovery, transaction.resumed);
    if (plan.start) await trialIfRisky(run, request, node);
    if (runSpec.dryRun) return await rehearse(run, request, node, contact, plan, transaction);

    const [before, after] = await deferReload(run.host.target, node, plan.changes);
    const finishing: Change[] = [];
    if (contact.isNew) {
      if (!request.past.identity) await transaction.guardContents(KUBELET_FOLDER);
      const access = await obtainCredentials(run, contact, await (nodeKey ?? createNodeKey(name)), () =>
        transaction.apply(before),
      );
      finishing.push(...(await diffFiles(run.host.target, credentialFiles(access, access.certificate, access.key))));
      asNode = run.connect(access);
    } else {
      await run.timed('apply', () => transaction.apply(before));
    }
    const api = asNode ?? contact.api;
    const current = plan.start
      ? await bringUp(run, transaction, { ...plan.start, before: finishing }, name, { ...contact, api })
      : contact.node;
    await run.timed('reload', () => transaction.apply(after));
    await transaction.commit();

    if (current) await patchNode(run, api, name, patchFor(current, request.spec.labels, node));
    else if (contact.unreachable)
      run.reporter.warn(`The Node and its labels were not checked. ${contact.unreachable}.`);
    if (runSpec.wait === 'ready') await awaitReady(run, api, name, current);
  } finally {
    hangUp(contacting);
    asNode?.close();
  }
}

async function planJoin(
  run: Run,
  request: NodeRequest,
  node: JudgedNode,
  contact: Contact,
  discovery: DiscoverySpec,
  resumed: boolean,
): Promise<NodePlan> {
  const { cluster, isNew } = contact;
  const { target } = run.host;
  const files = [
    await caFile(target, discovery.caCertPath, cluster.ca, request.spec.ignoredChecks),
    ...(isNew ? await servingFiles(target, node) : []),
    ...(!isNew && request.past.identity?.needsKubeconfig ? [kubeconfigFile(cluster)] : []),
  ];
  return planNode(run, request, node, {
    cluster: { server: cluster.server, caPins: pinsOf(cluster.ca) },
    files,
    restartReason: reasonToRestart(contact),
    resumed,
  });
}

/** A dry run stops here. It makes no certificate request, so the credentials are only named. */
async function rehearse(
  run: Run,
  request: NodeRequest,
  node: JudgedNode,
  contact: Contact,
  plan: NodePlan,
  transaction: Transaction,
): Promise<void> {
  await transaction.apply(plan.changes);
  if (contact.isNew)
    await transaction.apply(await diffFiles(run.host.target, credentialFiles(contact.cluster, '', '')));
  if (plan.start) await transaction.apply(changesOfStart(plan.start));
  if (contact.node && patchFor(contact.node, request.spec.labels, node))
    recordChanges(run, [patchChange(node.facts.nodeName.value)]);
}

/** The host is prepared while the cluster signs. */
async function obtainCredentials(
  run: Run,
  { cluster, api }: Contact,
  nodeKey: NodeKey,
  prepare: () => Promise<unknown>,
): Promise<Access & { certificate: string; key: string }> {
  run.reporter.step("Requesting the node's certificate, and writing the kubelet's files");
  const signing = inBackground(run.timed('certificate', () => requestCertificate(api, nodeKey, run)));
  await run.timed('apply', prepare);
  return {
    server: cluster.server,
    serverName: cluster.serverName,
    ca: cluster.ca,
    certificate: await signing,
    key: nodeKey.key,
  };
}

/** Gives the Node as last seen. */
async function bringUp(
  run: Run,
  transaction: Transaction,
  start: KubeletStart,
  nodeName: string,
  { api, node: nodeBefore, isNew }: Contact,
): Promise<Contact['node']> {
  try {
    return await run.timed('kubelet', () =>
      startKubelet(run, transaction, start, (startedAt, waiting) =>
        awaitHeartbeat(api, { nodeName, startedAt, nodeBefore }, waiting),
      ),
    );
  } catch (error) {
    if (isNew)
      run.reporter.warn(
        `The cluster keeps this run's certificate request for an hour, and may keep a Node: kubectl delete node ${nodeName} --ignore-not-found`,
      );
    throw error;
  }
}
