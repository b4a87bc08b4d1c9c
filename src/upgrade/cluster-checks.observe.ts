// The checks of an upgrade that put a question of their own to the API server.
import { askCluster } from '../cluster/admin-api.ts';
import { readLoad } from '../cluster/node-load.observe.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { readOwnLinks } from '../install/store.observe.ts';
import { releaseOfFile } from '../install/store.ts';
import type { Api } from '../kube/api.ts';
import { API_ENDPOINTS_PATH, type Endpoints, configMapPath, nodePath, serversOf } from '../kube/objects.ts';
import { minorOf } from '../kubelet/version.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { nodeClient } from '../state/identity.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail, pass, unknown } from '../support/findings.ts';
import { someOf } from '../support/text.ts';
import { type Running, checkKubelet } from './skew.ts';

const WEBHOOK_CHECK = 'AdmissionWebhooks';
const APPS = '/apis/apps/v1/namespaces/kube-system';
const WEBHOOK_HINT =
  "Bring the webhook's server back, or change its configuration: 'kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations' lists them.";

// A dry run of this pod takes the place of the mirror pods and the add-ons' new pods.
const POD = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { generateName: 'nodeboot-dry-run-', labels: { tier: 'control-plane' } },
  spec: { automountServiceAccountToken: false, containers: [{ name: 'pause', image: 'registry.k8s.io/pause' }] },
};

/** Tries each kind of write that follows an upgrade's restarts as a dry run, which passes the webhooks and stores nothing. */
export async function checkWrites({ signal }: Run, api: Api, nodeName: string): Promise<Finding[]> {
  const attempt = async (what: string, path: string, body?: object): Promise<[webhook: string, Finding][]> => {
    // A list's longer time limit, since a webhook may take 30 s to time out.
    const writing = api.call(body ? 'POST' : 'PATCH', `${path}?dryRun=All`, { body: body ?? {}, signal, isList: true });
    try {
      return await writing.then(() => []);
    } catch (error) {
      if (!(error instanceof NodebootError) || signal.aborted) throw error;
      // That a policy refuses this made-up pod says nothing of the real ones. An API server's own faults are for other checks.
      const [, dead, denying] =
        /failed calling webhook "([^"]+)"|admission webhook "([^"]+)" denied/.exec(error.message) ?? [];
      const webhook = dead ?? (body ? undefined : denying);
      if (!webhook) return [];
      const message = `The webhook ${webhook} would stop the change of ${what}. ${error.message}`;
      return [[webhook, fail(WEBHOOK_CHECK, message, WEBHOOK_HINT)]];
    }
  };
  const refusals = await Promise.all([
    attempt("kube-system's pods", '/api/v1/namespaces/kube-system/pods', POD),
    attempt(`the Node ${nodeName}`, nodePath(nodeName)),
    attempt('kube-proxy', `${APPS}/daemonsets/kube-proxy`),
    attempt('CoreDNS', `${APPS}/deployments/coredns`),
    attempt('kubeadm-config', configMapPath('kube-system', 'kubeadm-config')),
  ]);
  const findings = [...new Map(refusals.flat()).values()];
  return findings.length > 0 ? findings : [pass(WEBHOOK_CHECK, 'No webhook stops a dry run of the writes')];
}

const DRAINED_CHECK = 'NodeDrained';

/**
 * Whether a node may take the kubelet that these files link to. A kubelet of an older minor version may not
 * understand the pod state that the newer kubelet has written.
 */
export async function checkDrainedFor(run: Run, nodeName: string, files: object[]): Promise<Finding[]> {
  const [present] = await readOwnLinks(run.host.target, 'kubelet');
  const next = files.map(releaseOfFile).find((release) => release?.name === 'kubelet');
  if (!present || !next || !nodeName || minorOf(next.version) >= minorOf(present.version)) return [];
  const asked = await askCluster(run, nodeClient(run), (api, signal) => readLoad(api, nodeName, signal));
  // A cluster that is down may be the reason to go back.
  if (!asked)
    return [unknown(DRAINED_CHECK, 'The API server does not answer, so it is not known whether this node is drained')];
  const pods = asked.answer.movable.map(({ namespace, name }) => `${namespace}/${name}`);
  if (pods.length === 0) return [pass(DRAINED_CHECK, 'No pod that a drain would evict runs here')];
  const message = `The kubelet would go down from ${present.version} to ${next.version} under these pods: ${someOf(pods)}`;
  const hint = `Run 'kubectl drain ${nodeName} --ignore-daemonsets' first. 'nodeboot rollout undo' drains each node itself.`;
  return [fail(DRAINED_CHECK, message, hint)];
}

/** A worker may not list pods, so it asks each API server that it can reach for its version. */
export async function checkApiServers(
  run: Run,
  access: Access,
  kubeletVersion: string,
  clusterVersion: string,
): Promise<Finding> {
  const get = async <T>(api: Api, path: string): Promise<T | undefined> =>
    (await askCluster(run, Promise.resolve(api), (_, signal) => api.call<T>('GET', path, { signal })))?.answer;
  const behindBalancer = serversOf(await get<Endpoints>(clientOf(run, access), API_ENDPOINTS_PATH));
  const asked = (behindBalancer.length > 1 ? behindBalancer : []).map(async (server): Promise<Running[]> => {
    const version = (await get<{ gitVersion?: string }>(clientOf(run, { ...access, server }), '/version'))?.gitVersion;
    return version ? [{ name: server, version }] : [];
  });
  return checkKubelet(kubeletVersion, [
    { name: 'the cluster', version: clusterVersion },
    ...(await Promise.all(asked)).flat(),
  ]);
}
