import { familyOf, hostOf, joinHostPort } from '../support/address.ts';
import { type Fields, dig } from '../support/data.ts';
import { type ControlPlane, type LocalEtcd, argOf, minorOf } from './cluster.ts';
import { etcdMinorOf } from './etcd-version.ts';
import { imageOf } from './images.ts';
import { mainContainer, tagOf } from './read-pod.ts';
import { type Health, hostFolder, staticPod } from './static-pod.render.ts';

/** The annotation by which control planes find each other's etcd. */
export const ETCD_URL_ANNOTATION = 'kubeadm.kubernetes.io/etcd.advertise-client-urls';

/** A placeholder in etcd's manifest for the list of members, which is known only once this member has been added. */
export const PENDING_MEMBERS = '$(PENDING_MEMBERS)';

/** `initialCluster` is the members, as NAME=URL,..., of an existing cluster that this one joins. */
export function etcdPod(node: ControlPlane, local: LocalEtcd, initialCluster?: string): Fields {
  const { name, peerUrl, clientUrl, loopbackUrl } = etcdIdentity(node);
  const certificates = `${node.cluster.certificatesDir}/etcd`;
  // etcd 3.6 renamed two flags.
  const isOld = etcdMinorOf(tagOf(imageOf(node.cluster, 'etcd'))) < 6;
  return staticPod(node, 'etcd', {
    flags: {
      name,
      'data-dir': local.dataDir,
      'listen-client-urls': `${loopbackUrl},${ownUrl(node, 2379)}`,
      'advertise-client-urls': clientUrl,
      'listen-peer-urls': ownUrl(node, 2380),
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': initialCluster ?? `${name}=${peerUrl}`,
      'initial-cluster-state': initialCluster && 'existing',
      'listen-metrics-urls': metricsUrl(node),
      'cert-file': `${certificates}/server.crt`,
      'key-file': `${certificates}/server.key`,
      'trusted-ca-file': `${certificates}/ca.crt`,
      'client-cert-auth': 'true',
      'peer-cert-file': `${certificates}/peer.crt`,
      'peer-key-file': `${certificates}/peer.key`,
      'peer-trusted-ca-file': `${certificates}/ca.crt`,
      'peer-client-cert-auth': 'true',
      'snapshot-count': '10000',
      ...(isOld
        ? { 'experimental-initial-corrupt-check': 'true', 'experimental-watch-progress-notify-interval': '5s' }
        : { 'feature-gates': 'InitialCorruptCheck=true', 'watch-progress-notify-interval': '5s' }),
    },
    extras: local,
    mounts: [hostFolder('etcd-data', local.dataDir, false), hostFolder('etcd-certs', certificates, false)],
    health: etcdHealth(node, local),
    requests: { cpu: '100m', memory: '100Mi' },
    annotations: { [ETCD_URL_ANNOTATION]: clientUrl },
  });
}

/** What this node's etcd member is called and where it is found, with the user's extra args taken into account. */
export function etcdIdentity(node: ControlPlane): Record<'name' | 'peerUrl' | 'clientUrl' | 'loopbackUrl', string> {
  const local = node.cluster.etcd.local ?? {};
  return {
    name: argOf(local, 'name') ?? node.nodeName,
    peerUrl: argOf(local, 'initial-advertise-peer-urls') ?? ownUrl(node, 2380),
    clientUrl: argOf(local, 'advertise-client-urls') ?? ownUrl(node, 2379),
    loopbackUrl: `https://${loopbackOf(node)}:2379`,
  };
}

const loopbackOf = ({ address }: ControlPlane): string => (familyOf(address) === 6 ? '[::1]' : '127.0.0.1');

const metricsUrl = (node: ControlPlane): string => `http://${loopbackOf(node)}:2381`;

const ownUrl = ({ address }: ControlPlane, port: number): string => `https://${joinHostPort(address, port)}`;

/** A version of Kubernetes for which etcd's manifest gets the probes that this one has. */
export function versionOfProbes(pod: Fields | undefined): string {
  const { port, path } = (dig(mainContainer(pod), 'startupProbe', 'httpGet') ?? {}) as Fields;
  return port === 'probe-port' ? 'v1.34.0' : path === '/health?serializable=false' ? 'v1.30.0' : 'v1.31.0';
}

function etcdHealth(node: ControlPlane, local: LocalEtcd): Health {
  const [given = ''] = (argOf(local, 'listen-metrics-urls') ?? '').split(',');
  const url = new URL(URL.canParse(given) ? given : metricsUrl(node));
  return {
    scheme: url.protocol === 'https:' ? 'HTTPS' : 'HTTP',
    host: hostOf(url),
    port: Number(url.port) || 2381,
    ...(minorOf(node.cluster) >= 31
      ? { live: '/livez', ready: '/readyz', started: '/readyz' }
      : { live: '/health?exclude=NOSPACE&serializable=true', started: '/health?serializable=false' }),
  };
}
