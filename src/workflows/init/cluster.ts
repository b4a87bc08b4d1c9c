import type { RecordedCall } from '../../cluster/dry-run.ts';
import type { Config } from '../../config/config.ts';
import type { Phases } from '../../config/phases.ts';
import type { RunSpec } from '../../config/run-spec.ts';
import { checkControlPlane } from '../../control-plane/check.ts';
import { type ControlPlane, kubeletServer } from '../../control-plane/cluster.ts';
import { imagesOf } from '../../control-plane/images.ts';
import { COMPONENTS } from '../../control-plane/static-pod.ts';
import type { Facts } from '../../detect/facts.ts';
import { pinsOf } from '../../pki/inspect.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { inBackground } from '../../support/waiting.ts';
import { checkExternalEtcd } from '../control-plane/external-etcd.ts';
import { renderPods } from '../control-plane/files.ts';
import { asFirstLaunch } from '../control-plane/first-launch.ts';
import { prepareHost, pullForLaunch, settingsOf, takeOver, withoutUpgrade } from '../control-plane/host.ts';
import { type Launch, launchBlind } from '../control-plane/launch.ts';
import { controlPlaneCheck, placeNode } from '../control-plane/place.ts';
import { type Present, findPresent, isBare } from '../control-plane/present.ts';
import { saveRecord } from '../control-plane/record.ts';
import { servingFiles } from '../node/credentials.ts';
import { type NodeRequest, requestNode } from '../node/survey.ts';
import type { JudgedNode } from '../node/vet.ts';
import type { Run } from '../run.ts';
import { type Credentials, makeCredentials, refuseJoinedNode } from './credentials.ts';
import { examineHost } from './examine.ts';
import { planPublication, publish } from './publish.ts';
import { baseKubeletConfig, resolveCluster, sharedKubeletConfig } from './settings.ts';
import { startPods } from './start.ts';

/** What a run of init was asked for. */
export interface Setting {
  config: Config;
  runSpec: RunSpec;
  phases: Phases;
  configureOnly: boolean;
  kubeconfig: string | undefined;
  /** Where a dry run puts its API calls. */
  calls: RecordedCall[];
}

/** What other hosts need in order to join. There is no token once the one that init made has expired. */
export interface Invitation {
  joinCommand?: string;
  token?: string;
  caCertHash?: string;
  certificateKey?: string;
  controlPlaneJoinCommand?: string;
}

/** Everything that is decided before the host is changed. */
export interface Design {
  request: NodeRequest;
  present: Present;
  node: ControlPlane;
  kubelet: JudgedNode;
  credentials: Credentials;
}

export async function makeCluster(run: Run, transaction: Transaction, setting: Setting): Promise<Invitation> {
  const { phases, configureOnly } = setting;
  const design = await designCluster(run, setting);
  const { request, present, node, kubelet, credentials } = design;
  const components = COMPONENTS.filter((name) =>
    phases.runs(name === 'etcd' ? 'etcd' : name.replace('kube-', 'control-plane/')),
  );
  const pods = await renderPods(run, components, {
    node,
    present: present.pods,
    patches: request.patches,
    read: credentials.read,
  });
  const wanted = withoutUpgrade(run, pods, present, phases);
  const publication = await planPublication(run, setting, design);
  const launch: Launch = { node, criSocket: kubelet.facts.criSocket.value, wanted, present: present.pods };

  if (isLive(setting) && phases.runs('preflight')) await pullForLaunch(run, request, launch, !present.hasRun);
  if (phases.alone && phases.runs('preflight')) return {};

  const isFirst = await takeOver(transaction, present);
  await saveRecord(run.host.target, transaction, publication.record);
  launch.kubelet = await writeFiles(run, transaction, setting, design);
  if (isLive(setting) && (phases.runs('wait-control-plane') || launch.kubelet)) {
    const start = (keep?: () => void): Promise<void> => startPods(run, transaction, setting, design, launch, keep);
    await run.timed('start', () => (isFirst && launch.kubelet ? asFirstLaunch(run, launch, start) : start()));
  } else {
    await launchBlind(run, transaction, launch);
  }
  await transaction.commit();
  return configureOnly ? {} : publish(run, transaction, setting, design, publication, { ...present.pods, ...wanted });
}

const isLive = ({ configureOnly, runSpec }: Setting): boolean => !configureOnly && !runSpec.dryRun;

async function designCluster(run: Run, setting: Setting): Promise<Design> {
  const { config, phases, runSpec } = setting;
  // A phase that neither checks the host nor starts the kubelet needs no runtime or service.
  const configureOnly = setting.configureOnly || !(phases.runs('preflight') || phases.runs('kubelet-start'));
  const request = await requestNode(run, config, { role: 'control-plane', configureOnly, phases });
  const present = await findPresent(run, !setting.configureOnly, setting.kubeconfig);
  if (!phases.alone) await refuseJoinedNode(run, request.past, present);

  const isWhole = !phases.alone && phases.runs('kubelet-start') && phases.runs('wait-control-plane');
  const mayStage = isLive(setting) && isWhole && isBare(present);
  let placed: ControlPlane | undefined;
  let making: Promise<Credentials>;
  const place = async (facts: Facts): Promise<ControlPlane> => {
    const node = await placeNode(run, resolveCluster(run, setting, present, facts), {
      facts,
      present,
      given: config.documents.InitConfiguration?.localAPIEndpoint,
      mayAssume: runSpec.dryRun || run.host.target.root !== '/',
      mayMove: phases.alone,
    });
    imagesOf(node.cluster);
    checkControlPlane(node);
    return node;
  };
  const checks = [
    controlPlaneCheck(run, () => placed, present),
    async function checkExternalEtcdVersion() {
      const external = placed?.cluster.etcd.external;
      return external && !present.hasRun && !runSpec.dryRun ? checkExternalEtcd(run, external) : [];
    },
  ];
  const decide = async (facts: Facts) => {
    const node = (placed = await place(facts));
    // The keys are made while the host is checked.
    making = inBackground(makeCredentials(run, node, phases, mayStage));
    const base = baseKubeletConfig(request, node.cluster, present);
    return settingsOf(
      node.cluster,
      sharedKubeletConfig(node.cluster, base, config.documents.KubeletConfiguration ?? {}),
    );
  };
  const kubelet = await examineHost(run, request, setting, decide, checks);
  return { request, present, kubelet, node: placed!, credentials: await making! };
}

async function writeFiles(
  run: Run,
  transaction: Transaction,
  { phases }: Setting,
  design: Design,
): Promise<Launch['kubelet']> {
  const { request, present, node, credentials } = design;
  const kubelet = phases.runs('kubelet-start') ? design.kubelet : undefined;
  const ca = await credentials.read(`${node.cluster.certificatesDir}/ca.crt`);
  const serving = kubelet?.service ? await servingFiles(run.host.target, kubelet) : [];
  return prepareHost(run, transaction, request, kubelet, {
    files: [...serving, ...credentials.files],
    cluster: ca
      ? { server: request.past.identity?.access.server ?? kubeletServer(node), caPins: pinsOf(ca) }
      : undefined,
    // A restart would cut off the pods that a killed run had begun, so a kubelet that has some is left alone.
    resumed: transaction.resumed && isBare(present),
  });
}
