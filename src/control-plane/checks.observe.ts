import { proxyFor } from '../net/proxy.ts';
import { type ControlPlane, type ExternalEtcd, apiServiceAddress, localServer } from '../manifests/cluster.ts';
import { healthOf } from '../manifests/components.render.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { checkControlPlaneHost } from './preflight.observe.ts';
import { type Check, tolerateFailures } from '../health/preflight.ts';
import type { ExistingControlPlane } from '../node/inputs.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail, pass, unknown, warn } from '../support/findings.ts';

type Chosen = () => ControlPlane | undefined;

/** The checks of a control plane's host, once its address is chosen. An external etcd's files may be `coming`. */
export function controlPlaneCheck(
  { env }: Run,
  chosen: Chosen,
  existing: Pick<ExistingControlPlane, 'pods' | 'hasRun'>,
  coming = false,
): Check {
  return async (context) => {
    const node = chosen();
    if (!node) return [];
    const { pods, hasRun } = existing;
    const { local, external } = node.cluster.etcd;
    const added = COMPONENTS.filter((name) => !hasRun && !pods[name]);
    const findings = await checkControlPlaneHost(context, {
      version: node.cluster.kubernetesVersion,
      address: local ? node.address : undefined,
      ports: added.flatMap((name) => (name !== 'etcd' ? healthOf(name, node).port : local ? [2379, 2380] : [])),
      newDataDir: added.includes('etcd') ? local?.dataDir : undefined,
      etcdFiles: coming ? [] : [external?.caFile, external?.certFile, external?.keyFile].flatMap((path) => path ?? []),
    });
    const servers = [node, { ...node, address: apiServiceAddress(node.cluster) }].map(localServer);
    const proxied = servers.filter((server) => proxyFor(server, env)).join(' and ');
    const hint =
      "The control plane's pods inherit it. Add the nodes' addresses and the service and pod subnets to no_proxy.";
    return [...findings, ...(proxied ? [warn('HTTPProxyCIDR', `https_proxy applies to ${proxied}`, hint)] : [])];
  };
}

const ETCD_CHECK = 'ExternalEtcdVersion';

/** An API server whose etcd does not answer says so only after 20 seconds, and not why. */
export async function checkExternalEtcd(run: Run, etcd: ExternalEtcd): Promise<Finding[]> {
  const { host, signal } = run;
  const urls = (etcd.httpEndpoints ?? etcd.endpoints).filter((url) => url.startsWith('https://'));
  if (urls.length === 0) return [unknown(ETCD_CHECK, 'The external etcd is reached without TLS, and is not checked')];
  const read = async (path: string | undefined): Promise<string | undefined> => path && host.files.read(path);
  const [ca, certificate, key] = await Promise.all([etcd.caFile, etcd.certFile, etcd.keyFile].map(read));
  const ask = async (url: string): Promise<Finding> => {
    const api = clientOf(run, { server: new URL(url).origin, ca, certificate, key, direct: true });
    try {
      const { etcdserver } = await api.call<{ etcdserver?: string }>('GET', '/version', { signal });
      return pass(ETCD_CHECK, `etcd ${etcdserver} answers at ${url}`);
    } catch (error) {
      if (!(error instanceof NodebootError) || signal.aborted) throw error;
      return fail(ETCD_CHECK, error.message, 'Check that etcd runs, and the endpoints and files in etcd.external.');
    }
  };
  const findings = await Promise.all(urls.map(ask));
  return findings.some(({ outcome }) => outcome === 'pass') ? tolerateFailures(findings) : findings;
}
