// The objects from which others learn the cluster's CAs.
import { type Api, allowStatus, find } from '../../kube/api.ts';
import { type ConfigMap, configMapPath, objectPath } from '../../kube/objects.ts';
import { replaceCas } from '../../pki/kubeconfig.ts';
import { RetryableError } from '../../support/errors.ts';
import { systemObject } from '../../support/object.ts';

/** For nodes that join. */
export async function publishToJoins(api: Api, change: (ca: string) => string, signal: AbortSignal): Promise<void> {
  const path = configMapPath('kube-public', 'cluster-info');
  const before = (await find<ConfigMap>(api, path, signal))?.data?.kubeconfig;
  const kubeconfig = before && replaceCas(before, change);
  if (kubeconfig !== before) await api.call('PATCH', path, { body: { data: { kubeconfig } }, signal });
}

/** Extension servers check clients by this, and an API server only ever adds to it. It puts back a CA of its own that is missing. */
export async function publishToExtensions(
  api: Api,
  ca: string,
  ofFrontProxy: string,
  signal: AbortSignal,
): Promise<void> {
  const body = { data: { 'client-ca-file': ca, 'requestheader-client-ca-file': ofFrontProxy } };
  await api
    .call('PATCH', configMapPath('kube-system', 'extension-apiserver-authentication'), { body, signal })
    .catch(allowStatus(404));
}

const OWN_WORKLOADS = { coredns: 'Deployment', 'kube-proxy': 'DaemonSet' };

/** Restarts CoreDNS and kube-proxy, which read the CA once, as soon as a new pod would get the right one. */
export async function restartOwnPods(
  api: Api,
  mark: string,
  isWanted: (ca: string) => boolean,
  signal: AbortSignal,
): Promise<void> {
  const published = (await find<ConfigMap>(api, configMapPath('kube-system', 'kube-root-ca.crt'), signal))?.data?.[
    'ca.crt'
  ];
  if (published && !isWanted(published))
    throw new RetryableError(
      'API_NOT_READY',
      'The controller manager has yet to give pods the CA',
      "See 'nodeboot status'.",
    );
  const body = { spec: { template: { metadata: { annotations: { 'nodeboot/rotation': mark } } } } };
  for (const [name, kind] of Object.entries(OWN_WORKLOADS))
    await api.call('PATCH', objectPath(systemObject('apps/v1', kind, name)), { body, signal }).catch(allowStatus(404));
}
