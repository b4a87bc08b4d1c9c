// What each config field means, for the JSON Schema and for the reference that is made from it.
import { longNameOf } from '../config/options.ts';
import { FIELD_NOTES } from '../registry/fields.ts';
import { optionOfField } from '../registry/options.ts';

/** For the fields that no option describes, by the end of their path. The reference needs each field to have one or the other. */
const NOTES: Record<string, string> = {
  'nodeRegistration.taints': 'taints for the Node, each with a key, a value and an effect',
  'nodeRegistration.kubeletExtraArgs': "flags for the kubelet, which replace nodeboot's of the same name",
  imagePullPolicy: "when to pull a control plane's images (default: IfNotPresent)",
  imagePullSerial: 'pull one image at a time (default: false)',
  timeouts: "kubeadm's limits for each wait; the longest becomes the one deadline, unless a timeout is given",
  caCertPath: "where the cluster's CA is written (default: /etc/kubernetes/pki/ca.crt)",
  'discovery.timeout': 'the same as timeouts.discovery, before v1beta4',
  controlPlane: 'join as a control plane, if this mapping is there at all',
  bootstrapTokens: 'the tokens that init makes (default: a random one)',
  'bootstrapTokens.token': 'the token, which --token and --token-file give for the first (default: a random one)',
  'bootstrapTokens.description': 'what it is for',
  'bootstrapTokens.ttl': 'how long it lasts, which --token-ttl gives for the first; 0 is for ever (default: 24h)',
  'bootstrapTokens.expires': 'in place of ttl: when it ends, as in 2030-01-01T00:00:00Z',
  'bootstrapTokens.usages': 'what it may do (default: both)',
  'bootstrapTokens.groups': 'the groups that it is in (default: the one that may join nodes)',

  clusterName: "the cluster's name in kubeconfigs (default: kubernetes)",
  extraArgs: "flags for the component, which replace nodeboot's of the same name",
  extraEnvs: "variables for the component's container, each with a name, and a value or valueFrom",
  extraVolumes:
    'files or folders of the host, each with a name, hostPath and mountPath, and perhaps readOnly and pathType',
  imageTag: "the image's tag (default: the one that goes with the Kubernetes version)",
  'local.imageRepository': "where etcd's image is (default: the cluster's imageRepository)",
  'local.dataDir': "etcd's folder (default: /var/lib/etcd)",
  'local.serverCertSANs': "more names for etcd's serving certificate",
  'local.peerCertSANs': "more names for etcd's peer certificate",
  'external.endpoints': 'the URLs of an etcd of your own, in place of a local one',
  'external.httpEndpoints': 'its URLs for plain HTTP requests, if they are others',
  'external.caFile': "that etcd's CA",
  'external.certFile': "the API server's client certificate for it",
  'external.keyFile': "that certificate's key",
  timeoutForControlPlane: 'the same as timeouts.controlPlaneComponentHealthCheck, before v1beta4',
  'dns.imageRepository': "where CoreDNS's image is (default: the cluster's imageRepository)",
  'dns.disabled': 'leave CoreDNS out',
  'dns.type': 'taken for v1beta2, and ignored',
  'proxy.disabled': 'leave kube-proxy out',
  encryptionAlgorithm:
    'the kind of every new key (default: RSA-2048 for CAs and service accounts, ECDSA-P256 for the rest)',
  certificateValidityPeriod: 'how long a new certificate lasts (default: 8760h)',
  caCertificateValidityPeriod: 'how long a new CA lasts (default: 87600h)',
  unmountFlags: "how to unmount the kubelet's volumes",

  'kops.amazonVPC': 'for the kops profile: the cluster uses the Amazon VPC network plugin',
  'kops.externalCloudControllerManager': 'for the kops profile: it runs a cloud controller manager',
  'kops.isolateControlPlane': 'for the kops profile: its control planes are isolated',
  'nodeLocalDNS.enabled': 'for the kops profile: pods ask a DNS cache on their node',
  'nodeLocalDNS.localIP': "that cache's address (default: 169.254.20.10)",
  deleteOnSuccess: "files to delete once the node has joined, such as its token's",
  ...FIELD_NOTES,
};

/** Undefined for a mapping that only holds other fields. */
export function describeField(kind: string, path: string): string | undefined {
  const option = optionOfField(kind, path);
  const note = Object.entries(NOTES).find(([end]) => `.${path}`.endsWith(`.${end}`))?.[1];
  const flag = option?.flags.startsWith('-') && longNameOf(option.flags);
  const text = note ?? option?.description.replace('; repeatable', '');
  return text && (flag ? `${text}. Option: ${flag}` : text);
}
