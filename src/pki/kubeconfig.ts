import { dirname, resolve } from 'node:path';
import { type Fields, dig, digString, isFields, toBase64 } from '../support/data.ts';
import { KUBELET_CLIENT_PEM } from '../support/paths.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';

/** An API server, what to trust it by, and who to be there. Certificates and keys are PEM text. */
export interface Access {
  server: string;
  ca?: string;
  serverName?: string;
  insecure?: boolean;
  /** Never through a proxy. */
  direct?: boolean;
  /** A member of etcd. The requests are those of its JSON gateway, and a real client sends them as gRPC. */
  isEtcd?: boolean;
  token?: string;
  certificate?: string;
  key?: string;
  /** Gives the credentials, where there are no others. */
  plugin?: CredentialPlugin;
  /** Who to be where the server refuses these credentials. */
  orElse?: Pick<Access, 'token' | 'certificate' | 'key'>;
}

/** The `exec` of a kubeconfig's user. It is checked only when it is run, so that any such file can be inspected. */
export interface CredentialPlugin {
  /** The path of the file that names it. */
  kubeconfig: string;
  settings: unknown;
  /** What the cluster's entry holds for plugins. */
  clusterConfig?: unknown;
}

/** Says what is wrong with a kubeconfig, as the end of a sentence. It never quotes the content. */
export class KubeconfigError extends Error {}

const MAX_URL_LENGTH = 1000;

/** A host's files, or a view of them as they will be. */
export type Reader = { read(path: string): Promise<string | undefined> };

/**
 * Reads the current context of a kubeconfig. Only one that lies among `files`, at `path`, may name other files or a
 * program: one from the network is read without them. `refuse` makes the error for what is wrong with it.
 */
export async function loadKubeconfig(
  text: string,
  path: string,
  files?: Reader,
  refuse = (problem: string): Error => new KubeconfigError(problem),
): Promise<Access> {
  const config = parseYamlFields(text);
  if (!config) throw refuse('is not a YAML mapping');
  const context = entry(config, 'context', digString(config, 'current-context'));
  const cluster = entry(config, 'cluster', digString(context, 'cluster'));
  const user = entry(config, 'user', digString(context, 'user'));

  const server = digString(cluster, 'server');
  if (!server?.startsWith('https://') || !URL.canParse(server)) throw refuse('names no https:// server');
  if (server.length > MAX_URL_LENGTH) throw refuse('names a server whose URL is too long');
  if (user?.['auth-provider'])
    throw refuse('gets its credentials by "auth-provider", which nodeboot does not support; use "exec"');

  const file = async (name: string | undefined): Promise<string | undefined> =>
    name ? files?.read(resolve(dirname(path), name)) : undefined;
  const pem = async (owner: Fields | undefined, field: string): Promise<string | undefined> => {
    const data = digString(owner, `${field}-data`);
    return data ? Buffer.from(data, 'base64').toString() : file(digString(owner, field));
  };
  const access = {
    server: server.replace(/\/$/, ''),
    ca: await pem(cluster, 'certificate-authority'),
    serverName: digString(cluster, 'tls-server-name'),
    insecure: dig(cluster, 'insecure-skip-tls-verify') === true,
    token: digString(user, 'token') || (await file(digString(user, 'tokenFile')))?.trim(),
    certificate: await pem(user, 'client-certificate'),
    key: await pem(user, 'client-key'),
  };
  if (!files || !user?.exec || access.token || access.certificate) return access;
  const clusterConfig = entry(cluster ?? {}, 'extension', 'client.authentication.k8s.io/exec');
  return { ...access, plugin: { kubeconfig: path, settings: user.exec, clusterConfig } };
}

/** The named entry of a kubeconfig's list, or its only entry when no name is given, as in cluster-info. */
function entry(config: Fields, kind: string, name: string | undefined): Fields | undefined {
  const list = config[`${kind}s`];
  const entries: unknown[] = Array.isArray(list) ? list : [];
  const only = entries.length === 1 ? entries[0] : undefined;
  const found = dig(name ? entries.find((item) => dig(item, 'name') === name) : only, kind);
  return isFields(found) ? found : undefined;
}

type Names = Record<'cluster' | 'user' | 'context', string>;

/** What kubeadm calls the entries of a user's kubeconfig. */
export const entryNames = (cluster: string, user: string): Names => ({ cluster, user, context: `${user}@${cluster}` });

/** `user` is the kubeconfig's own user entry, such as `{ 'client-certificate': path }`. */
export function renderKubeconfig({ server, ca = '', serverName }: Access, names: Names, user: Fields): string {
  const cluster = { 'certificate-authority-data': toBase64(ca), server, 'tls-server-name': serverName };
  return toYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: names.cluster, cluster }],
    users: [{ name: names.user, user }],
    contexts: [{ name: names.context, context: { cluster: names.cluster, user: names.user } }],
    'current-context': names.context,
  });
}

/** A kubelet.conf that names the certificate which the kubelet rotates. */
export function kubeletKubeconfig(cluster: Access): string {
  const names = { cluster: 'default-cluster', user: 'default-auth', context: 'default-context' };
  const user = { 'client-certificate': KUBELET_CLIENT_PEM, 'client-key': KUBELET_CLIENT_PEM };
  return renderKubeconfig(cluster, names, user);
}

const clustersIn = (config: Fields | undefined): Fields[] =>
  [config?.clusters]
    .flat()
    .map((item) => dig(item, 'cluster'))
    .filter(isFields);

/** A kubeconfig in which the clusters at these servers are at another. */
export function replaceServer(text: string, from: string[], to: string): string {
  const config = parseYamlFields(text);
  for (const cluster of clustersIn(config))
    if (from.includes(String(cluster.server).replace(/\/$/, ''))) cluster.server = to;
  return toYaml(config);
}

/** A kubeconfig in which each embedded CA is what `change` makes of it. The text is the same if none differs. */
export function replaceCas(text: string, change: (ca: string) => string): string {
  const config = parseYamlFields(text);
  const before = toYaml(config);
  for (const cluster of clustersIn(config)) {
    const data = digString(cluster, 'certificate-authority-data');
    if (data) cluster['certificate-authority-data'] = toBase64(change(Buffer.from(data, 'base64').toString()));
  }
  return toYaml(config) === before ? text : toYaml(config);
}
