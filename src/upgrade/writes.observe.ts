import type { Run } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { configMapPath, nodePath } from '../kube/objects.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail, pass } from '../support/findings.ts';

const CHECK = 'AdmissionWebhooks';
const APPS = '/apis/apps/v1/namespaces/kube-system';
const HINT =
  "Bring the webhook's server back, or change its configuration: 'kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations' lists them.";

// It stands for the mirror pods and the add-ons' new pods.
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
      return webhook
        ? [[webhook, fail(CHECK, `The webhook ${webhook} would stop the change of ${what}. ${error.message}`, HINT)]]
        : [];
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
  return findings.length > 0 ? findings : [pass(CHECK, 'No webhook stops a dry run of the writes')];
}
