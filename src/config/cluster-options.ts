// The options of init and of a control-plane join. options.ts says how a rule works.
import { resolve } from 'node:path';
import { splitPair } from '../kubelet/labels.ts';
import { LIST, type More, type OptionRule, TOKEN_FILE_OPTION, commaSeparated, own, rule } from './options.ts';

const cluster = (flags: string, field: string, description: string, more?: More): OptionRule =>
  rule(flags, field, description, { kind: 'ClusterConfiguration', ...more });

/** Sets one field of the first bootstrap token. */
function token(flags: string, field: string, description: string, isList = false): OptionRule {
  const convert = (value: unknown): unknown => [{ [field]: value }];
  const collect = isList ? (values: string[]) => convert(commaSeparated(values)) : undefined;
  return rule(flags, 'bootstrapTokens', description, { convert, collect });
}

const FOLDER: More = { convert: (path) => path && resolve(path) };

const endpointOptions = (parent: string): OptionRule[] => [
  rule(
    '--apiserver-advertise-address <address>',
    `${parent}localAPIEndpoint.advertiseAddress`,
    "this API server's address (default: the node IP, or that of the default route)",
  ),
  rule('--apiserver-bind-port <port>', `${parent}localAPIEndpoint.bindPort`, "this API server's port (default: 6443)"),
  rule(
    '--certificate-key <key>',
    `${parent}certificateKey`,
    'the key of the certificates that --upload-certs stores in the cluster',
  ),
];

/** `parent` is the section of the command's document, with its dot. */
export const phaseOptions = (parent = ''): OptionRule[] => [
  rule(
    '--patches <folder>',
    `${parent}patches.directory`,
    'files named TARGET[SUFFIX][+TYPE].yaml that patch manifests and the kubelet config',
    FOLDER,
  ),
  rule('--skip-phases <phases>', `${parent}skipPhases`, 'phases to leave out', LIST),
];

export const PHASE_OPTIONS = phaseOptions();

export const IMAGE_OPTIONS: OptionRule[] = [
  cluster(
    '--kubernetes-version <version>',
    'kubernetesVersion',
    "the control plane's version (default: the kubelet's)",
  ),
  cluster('--image-repository <registry>', 'imageRepository', 'where the images are (default: registry.k8s.io)'),
  cluster('--feature-gates <gates>', 'featureGates', "kubeadm's feature gates, as NAME=true|false", {
    collect: (values) => Object.fromEntries(commaSeparated(values).map(splitPair)),
  }),
];

export const INIT_OPTIONS: OptionRule[] = [
  ...IMAGE_OPTIONS,
  cluster('--control-plane-endpoint <host>', 'controlPlaneEndpoint', 'the HOST[:PORT] that all control planes share'),
  cluster('--pod-network-cidr <cidrs>', 'networking.podSubnet', 'the range that nodes take their pod addresses from'),
  cluster('--service-cidr <cidrs>', 'networking.serviceSubnet', 'the range of Services (default: 10.96.0.0/12)'),
  cluster('--service-dns-domain <domain>', 'networking.dnsDomain', 'the domain of Services (default: cluster.local)'),
  cluster(
    '--apiserver-cert-extra-sans <names>',
    'apiServer.certSANs',
    "more names for the API server's certificate",
    LIST,
  ),
  cluster('--cert-dir <folder>', 'certificatesDir', 'the certificates (default: /etc/kubernetes/pki)', FOLDER),
  ...endpointOptions(''),
  own(
    '--upload-certs',
    'uploadCerts',
    'store the CAs in the cluster for two hours, encrypted, for other control planes',
  ),
  token('--token <token>', 'token', 'the first bootstrap token (default: a random one)'),
  TOKEN_FILE_OPTION,
  token('--token-ttl <duration>', 'ttl', 'how long that token lasts; 0 is for ever (default: 24h)'),
  own('--standalone', 'standalone', 'make a kubelet that runs static pods, and no cluster'),
];

export const CONTROL_PLANE_JOIN_OPTIONS: OptionRule[] = [
  rule('--control-plane', 'controlPlane', 'join as a control plane', { convert: () => ({}) }),
  ...endpointOptions('controlPlane.'),
];

export const TOKEN_OPTIONS: OptionRule[] = [
  token('--ttl <duration>', 'ttl', 'how long it lasts; 0 is for ever (default: 24h)'),
  token('--description <text>', 'description', 'what it is for'),
  token('--usages <usages>', 'usages', 'signing, authentication or both (default: both)', true),
  token('--groups <groups>', 'groups', 'the groups that it is in (default: the one that may join nodes)', true),
];
