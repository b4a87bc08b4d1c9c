// Reads manifests as they are on a host, where a patch, kubeadm or a person may have had the last word.
import { dirname, resolve } from 'node:path';
import { joinHostPort } from '../support/address.ts';
import { type Fields, dig, digString, isFields } from '../support/data.ts';
import { PKI_FOLDER, isWithin } from '../support/paths.ts';

export const listAt = (value: unknown, ...path: string[]): unknown[] => {
  const found = dig(value, ...path);
  return Array.isArray(found) ? found : [];
};

export const mainContainer = (pod: Fields | undefined): unknown =>
  listAt(pod, 'spec', 'containers').find((container) => dig(container, 'name') === dig(pod, 'metadata', 'name'));

export const wordsOfPod = (pod: Fields | undefined): string[] =>
  ['command', 'args'].flatMap((field) => listAt(mainContainer(pod), field)).map(String);

export function flagOfPod(pod: Fields | undefined, name: string): string | undefined {
  const words = wordsOfPod(pod);
  const index = words.findLastIndex((word) => word === `--${name}` || word.startsWith(`--${name}=`));
  return words[index] === `--${name}` ? words[index + 1] : words[index]?.slice(name.length + 3);
}

/** The annotation in which an API server's pod has the address and port of this host that it serves at. */
export const ENDPOINT_ANNOTATION = 'kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint';

/** Where an API server is on its host. Its flags are only the fallback: one may name the address of a NAT. */
export function endpointOfPod(pod: Fields | undefined): { address?: string; port?: number } {
  const noted = digString(pod, 'metadata', 'annotations', ENDPOINT_ANNOTATION) ?? '';
  const [, address = flagOfPod(pod, 'advertise-address'), port = flagOfPod(pod, 'secure-port')] =
    /^\[?([^[\]]+)\]?:(\d+)$/.exec(noted) ?? [];
  return { address, port: Number(port) || undefined };
}

export const startupSecondsOfPod = (pod: Fields | undefined): number | undefined =>
  Number(dig(mainContainer(pod), 'startupProbe', 'failureThreshold')) * 10 || undefined;

export const imageOfPod = (pod: Fields | undefined): string | undefined => digString(mainContainer(pod), 'image');

/** Without the digest that may follow it, and empty if there is none. */
export const tagOf = (image: string): string => /^[^@]*:([\w.-]+)(@.*)?$/.exec(image)?.[1] ?? '';

export const tagOfPod = (pod: Fields | undefined): string | undefined => tagOf(imageOfPod(pod) ?? '') || undefined;

/** A mirror pod has its node's name after the component's. */
export const tagOfMirrorPod = (pod: Fields, component: string): string | undefined =>
  tagOfPod({ ...pod, metadata: { name: component } });

/** The version of Kubernetes that a component's image is of. A tag cannot hold the plus sign of a build's. */
export const versionOfPod = (pod: Fields | undefined): string | undefined =>
  /^v1\.\d+\.\d+.*/.exec(tagOfPod(pod) ?? '')?.[0].replace('_', '+');

export const envOfPod = (pod: Fields | undefined): Fields[] => listAt(mainContainer(pod), 'env').filter(isFields);

/** The URL that identifies an etcd among the members. It may advertise more than one. */
export const peerUrlOfPod = (pod: Fields | undefined): string | undefined =>
  flagOfPod(pod, 'initial-advertise-peer-urls')?.split(',')[0];

/** The certificates folder that holds an etcd's CA, as etcd/ca.crt. */
export function certificatesDirOfEtcd(pod: Fields | undefined, fallback = PKI_FOLDER): string {
  const ca = flagOfPod(pod, 'trusted-ca-file');
  return ca ? dirname(dirname(ca)) : fallback;
}

/** The folder of the host that an etcd keeps its data in: its --data-dir, seen through its mounts. */
export const dataDirOfPod = (pod: Fields | undefined): string | undefined => etcdFolderOf(pod, 'data-dir', 'etcd-data');

/** The same for its log, if --wal-dir gives that a folder of its own. */
export const walDirOfPod = (pod: Fields | undefined): string | undefined => etcdFolderOf(pod, 'wal-dir');

function etcdFolderOf(pod: Fields | undefined, flag: string, usualVolume?: string): string | undefined {
  const inside = flagOfPod(pod, flag)?.replace(/\/+$/, '');
  const [mount] = listAt(mainContainer(pod), 'volumeMounts')
    .map((item) => ({ item, path: digString(item, 'mountPath')?.replace(/\/+$/, '') ?? '' }))
    .filter(({ path }) => inside !== undefined && isWithin(inside, path))
    .sort((a, b) => b.path.length - a.path.length);
  const [name = usualVolume, subPath = ''] = ['name', 'subPath'].map((field) => digString(mount?.item, field));
  const volume = listAt(pod, 'spec', 'volumes').find((item) => dig(item, 'name') === name);
  const outside = digString(volume, 'hostPath', 'path');
  return outside && resolve(outside, subPath, `.${inside?.slice(mount?.path.length ?? Infinity) ?? ''}`);
}

/** Where one of the kubelet's probes goes, if that is over HTTPS. */
export function probeOfPod(
  pod: Fields | undefined,
  probe: 'livenessProbe' | 'readinessProbe' = 'livenessProbe',
): { server: string; path: string } | undefined {
  const get = dig(mainContainer(pod), probe, 'httpGet');
  if (!isFields(get) || get.scheme !== 'HTTPS') return undefined;
  const named = listAt(mainContainer(pod), 'ports').find((port) => dig(port, 'name') === get.port);
  const port = Number(dig(named, 'containerPort') ?? get.port);
  return {
    server: `https://${joinHostPort(digString(get, 'host') || '127.0.0.1', port)}`,
    path: digString(get, 'path') ?? '/',
  };
}

/** The folder of the certificates that an API server uses. */
export function certificatesDirOf(apiServer: Fields | undefined): string {
  const inUse = flagOfPod(apiServer, 'service-account-signing-key-file');
  return inUse?.endsWith('/sa.key') ? dirname(inUse) : PKI_FOLDER;
}

/** The folder of etcd in which an API server keeps its objects. */
export const etcdPrefixOfPod = (apiServer: Fields | undefined): string =>
  resolve('/', flagOfPod(apiServer, 'etcd-prefix') ?? 'registry');
