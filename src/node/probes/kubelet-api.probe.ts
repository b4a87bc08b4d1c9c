// The kubelet's own server, which `kubectl logs`, `exec` and the metrics need.
import { clientOf } from '../../engine/run.ts';
import { type Observation, type Probing, askForReply, describeFailure, failing, healthy } from '../../health/probe.ts';
import { ApiBusy, ApiError, list } from '../../kube/api.ts';
import { type CertificateSigningRequest, SERVING_CSRS_PATH, findCondition } from '../../kube/objects.ts';
import { effectiveSwitch } from '../../kubelet/configuration.render.ts';
import { restartCommand } from '../../runtime/hints.ts';
import { joinHostPort, sameAddress } from '../../support/address.ts';
import { compareText } from '../../support/data.ts';
import { askForOwnNode } from './cluster.probe.ts';
import { kubeletProcess } from './kubelet.probe.ts';
import { askAsNode } from './own-pods.observe.ts';

const LISTENS_WITHIN_MS = 10_000;
const BROKEN = "'kubectl logs' and 'exec' fail here";

export async function probeKubeletApi(probing: Probing): Promise<Observation[]> {
  const { host, subject } = probing;
  const { status } = (subject.identity && (await askForOwnNode(probing, subject.identity.access.server)).value) ?? {};
  // The API server goes there.
  const address = status?.addresses?.find(({ type }) => type === 'InternalIP')?.address;
  const port = status?.daemonEndpoints?.kubeletEndpoint?.Port;
  if (!address || !port) return [];
  const server = `https://${joinHostPort(address, port)}`;
  // As the API server does by default, this takes any certificate. Without credentials, the kubelet need not ask the cluster.
  const api = clientOf(probing, { server, insecure: true, direct: true });
  const { error } = await askForReply(probing, ({ signal }) => api.call('GET', '/healthz', { signal, isText: true }));
  if (!error || error instanceof ApiError || error instanceof ApiBusy) return [healthy(`${server} answers`)];

  const restart = await restartCommand(host, 'kubelet');
  const isHandshake = /TLS|SSL/.test(error.message);
  if (isHandshake && effectiveSwitch('rotate-server-certificates', subject.flags, subject.config)) {
    const waiting = await explainRequest(probing, restart);
    if (waiting) return [waiting];
  }
  if (Date.now() - ((await kubeletProcess(probing))?.startedAt ?? Date.now()) < LISTENS_WITHIN_MS) return [];
  if (isHandshake) {
    const hint = `Check its serving certificate and the TLS settings in its config, then run ${restart}.`;
    return [failing(`${BROKEN}: the TLS handshake with the kubelet at ${server} fails`, hint)];
  }
  const hint = host.system.addresses().some((own) => sameAddress(own.address, address))
    ? `Open port ${port} in this host's firewall ('iptables -S', 'nft list ruleset'), and check 'address' in the kubelet's config. If it hangs, run ${restart}.`
    : `This host no longer has ${address}. Give it back, or correct --node-ip and run ${restart}.`;
  const why = error.message.includes('timed out') ? `${server} does not answer` : describeFailure(server, error);
  return [failing(`${BROKEN}: the kubelet's port does not serve. ${why}`, hint)];
}

/** With serverTLSBootstrap, the kubelet has no certificate until its request is approved and signed. */
async function explainRequest(probing: Probing, restart: string): Promise<Observation | undefined> {
  const all = await askAsNode(probing, (api, signal) =>
    list<CertificateSigningRequest>(api, SERVING_CSRS_PATH, signal),
  );
  const own = all
    ?.filter(({ spec }) => spec?.username === `system:node:${probing.subject.nodeName}`)
    .toSorted((a, b) => compareText(a.metadata?.creationTimestamp ?? '', b.metadata?.creationTimestamp ?? ''));
  const request = own?.at(-1);
  const lacks = `${BROKEN}: the kubelet has no serving certificate`;
  if (!request)
    return failing(
      `${lacks}, and no request for one is known`,
      `Look for "certificate" in its log. ${restart} makes a new request.`,
    );
  const { name } = request.metadata ?? {};
  const refusal = findCondition(request.status, 'Denied') ?? findCondition(request.status, 'Failed');
  if (refusal) {
    const how = refusal.type === 'Denied' ? 'was denied' : 'could not be signed';
    return failing(
      `${lacks}. Its request ${name} ${how}: ${refusal.message ?? refusal.reason}`,
      `Fix that, and have its next request approved. ${restart} makes one at once.`,
    );
  }
  if (request.status?.certificate) return undefined;
  if (findCondition(request.status, 'Approved'))
    return failing(
      `${lacks}. Its request ${name} is approved, and not signed`,
      "kube-controller-manager signs it: run 'nodeboot status' on a control plane.",
    );
  // The kubelet asks again within seconds of a denial.
  const denial = findCondition(own?.at(-2)?.status, 'Denied');
  const why = denial
    ? `and the one before was denied: ${denial.message ?? denial.reason}`
    : 'which Kubernetes never gives by itself';
  return failing(
    `${lacks}. Its request ${name} waits for approval, ${why}`,
    `Run 'kubectl certificate approve ${name}', or set daemon.approveServingCertificates on the control planes.`,
  );
}
