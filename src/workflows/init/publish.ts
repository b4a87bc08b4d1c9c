import { type Api, find } from '../../cluster/api.ts';
import { API_SERVICE_PATH, type DryRunApi } from '../../cluster/dry-run.ts';
import { type BootstrapToken, type TokenRequest, isLive, listTokens } from '../../cluster/tokens.ts';
import { ALL_PHASES } from '../../config/phases.ts';
import { tokenSpecsOf } from '../../config/token-spec.ts';
import { type ControlPlane, apiServiceAddress, sharedServer } from '../../control-plane/cluster.ts';
import { pinsOf } from '../../pki/inspect.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { sameAddress } from '../../support/address.ts';
import { digString } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import type { ApiObject } from '../../support/object.ts';
import { retry } from '../../support/waiting.ts';
import { adminAccess, joinCommandOf, localAccess } from '../control-plane/admin.ts';
import { proxyEnvOf } from '../control-plane/files.ts';
import { markNode, taintsOf } from '../control-plane/mark.ts';
import type { Pods } from '../control-plane/present.ts';
import { type ControlPlaneRecord, saveRecord } from '../control-plane/record.ts';
import { rehearsalApi } from '../control-plane/rehearsal.ts';
import { awaitReady } from '../node/node-object.ts';
import type { Run } from '../run.ts';
import type { Design, Invitation, Setting } from './cluster.ts';
import { clusterObjects, digestsOf, publishObjects } from './objects.ts';
import { UPLOAD_NAME, ensureTokens, ensureUpload, tokenDigests } from './secrets.ts';
import { baseKubeletConfig, sharedKubeletConfig } from './settings.ts';

/** What is to go into the cluster, and the record of what already has. */
export interface Publication {
  objects: ApiObject[];
  tokens: TokenRequest[];
  ca: string;
  record: ControlPlaneRecord;
}

/** Renders the objects before the host is changed, so that a bad patch or token file stops the run early. */
export async function planPublication(run: Run, { config, phases }: Setting, design: Design): Promise<Publication> {
  const { request, present, node, kubelet, credentials } = design;
  const ca = (await credentials.read(`${node.cluster.certificatesDir}/ca.crt`)) ?? '';
  const inputs = {
    node,
    ca,
    kubeletConfig: kubelet.settings.kubeletConfig ?? {},
    proxyConfig: config.documents.KubeProxyConfiguration ?? {},
    proxyEnv: proxyEnvOf(run, present.pods),
    patches: request.patches,
  };
  const tokens = phases.runs('bootstrap-token')
    ? await tokenSpecsOf(config, (path, limit) => run.host.files.readBytes(path, limit))
    : [];
  const record: ControlPlaneRecord = {
    applied: {},
    ...(present.hasRun && present.record),
    version: 1,
    cluster: node.cluster,
  };

  // What kubeadm made or upgraded counts as applied: it may be newer than what nodeboot would put in its place.
  const running = present.stored === 'present' ? present.cluster : undefined;
  if (running && running.kubernetesVersion !== present.record?.cluster.kubernetesVersion) {
    const kubeletConfig = sharedKubeletConfig(running, baseKubeletConfig(request, running, present), {});
    const asItIs = clusterObjects({ ...inputs, node: { ...node, cluster: running }, kubeletConfig }, ALL_PHASES);
    record.applied = { ...tokenDigests([{}]), ...record.applied, ...digestsOf(asItIs) };
    record.taints ??= taintsOf(request);
  }
  return { objects: clusterObjects(inputs, phases), tokens, ca, record };
}

const API_PHASES = [
  'upload-config',
  'upload-certs',
  'mark-control-plane',
  'bootstrap-token',
  'addon',
  'show-join-command',
];

export async function publish(
  run: Run,
  transaction: Transaction,
  setting: Setting,
  design: Design,
  { objects, tokens, ca, record }: Publication,
  pods: Pods,
): Promise<Invitation> {
  const { config, phases, runSpec } = setting;
  const { node, request, credentials } = design;
  if (!API_PHASES.some((phase) => phases.runs(phase))) return {};
  const uploads = phases.runs('upload-certs') && config.documents.NodebootConfiguration?.uploadCerts === true;
  if (phases.alone && phases.runs('upload-certs') && !uploads) {
    throw new NodebootError('USAGE', 'Certificates are uploaded only with --upload-certs', 'Add that option.');
  }
  const applied = phases.alone ? {} : record.applied;
  const marks = phases.runs('mark-control-plane');
  const showsOnly = phases.alone && phases.runs('show-join-command');
  const api = await connectToCluster(run, setting, design, pods);
  try {
    await confirmServiceSubnet(run, api, node);
    const [[token], certificateKey] = await run.timed('publish', () =>
      Promise.all([
        showsOnly ? liveTokens(run, api) : ensureTokens(run, api, tokens, applied, !phases.alone),
        uploads
          ? ensureUpload(run, api, node.cluster, credentials.read, {
              givenKey: config.documents.InitConfiguration?.certificateKey,
              isDone: UPLOAD_NAME in applied,
            })
          : undefined,
        publishObjects(run, api, objects, applied),
        (marks || !phases.alone) &&
          markNode(run, api, request, {
            nodeName: node.nodeName,
            rendered: phases.runs('kubelet-start') ? design.kubelet : undefined,
            marks,
            earlier: phases.alone ? undefined : record.taints,
          }),
      ]),
    );
    await saveRecord(run.host.target, transaction, {
      ...record,
      applied: {
        ...record.applied,
        ...digestsOf(objects),
        ...tokenDigests(tokens),
        ...(uploads && { [UPLOAD_NAME]: 'uploaded' }),
      },
      taints: marks ? taintsOf(request) : record.taints,
    });
    await transaction.commit();
    if (runSpec.wait === 'ready' && !runSpec.dryRun) await awaitReady(run, api, node.nodeName, undefined);

    const cluster = { server: sharedServer(node), ca };
    const shown = phases.runs('show-join-command') ? token?.token : undefined;
    return {
      token: token?.token,
      caCertHash: pinsOf(ca)[0],
      certificateKey,
      joinCommand: shown && joinCommandOf(cluster, shown),
      controlPlaneJoinCommand:
        shown && certificateKey && node.cluster.controlPlaneEndpoint && joinCommandOf(cluster, shown, certificateKey),
    };
  } finally {
    if ('calls' in api) setting.calls.push(...api.calls);
    api.close();
  }
}

async function connectToCluster(
  run: Run,
  { runSpec, kubeconfig }: Setting,
  design: Design,
  pods: Pods,
): Promise<Api | DryRunApi> {
  const open = async (): Promise<Api> => {
    const admin = await adminAccess(design.credentials.read, kubeconfig);
    return run.connect(kubeconfig ? admin : localAccess(admin, pods));
  };
  if (!runSpec.dryRun) return open();
  return rehearsalApi(design.node, design.present.stored === 'unknown' ? undefined : await open());
}

/** An etcd that was restored or shared may hold a cluster with other Services, whose DNS address would then be wrong. */
async function confirmServiceSubnet(run: Run, api: Api, { cluster }: ControlPlane): Promise<void> {
  const found = digString(await retry(run, () => find(api, API_SERVICE_PATH, run.signal)), 'spec', 'clusterIP');
  if (!found || sameAddress(found, apiServiceAddress(cluster))) return;
  throw new NodebootError(
    'CONFIG_INVALID',
    `The cluster's own Service has the address ${found}, which is not the first of ${cluster.networking.serviceSubnet}`,
    'Give the --service-cidr that the cluster was made with.',
  );
}

const liveTokens = async (run: Run, api: Api): Promise<BootstrapToken[]> =>
  (await retry(run, () => listTokens(api, run.signal))).filter((token) => isLive(token) && token.usages.length === 2);
