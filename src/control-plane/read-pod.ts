// Reads manifests as they are on a host, where a patch, kubeadm or a person may have had the last word.
import { isDeepStrictEqual } from 'node:util';
import { joinHostPort } from '../support/address.ts';
import { type Fields, dig, digString, isFields } from '../support/data.ts';

const listAt = (value: unknown, ...path: string[]): unknown[] => {
  const found = dig(value, ...path);
  return Array.isArray(found) ? found : [];
};

const mainContainer = (pod: Fields | undefined): unknown =>
  listAt(pod, 'spec', 'containers').find((container) => dig(container, 'name') === dig(pod, 'metadata', 'name'));

export function flagOfPod(pod: Fields | undefined, name: string): string | undefined {
  const words = ['command', 'args'].flatMap((field) => listAt(mainContainer(pod), field)).map(String);
  return words.findLast((word) => word.startsWith(`--${name}=`))?.slice(name.length + 3);
}

export const imageOfPod = (pod: Fields | undefined): string | undefined => digString(mainContainer(pod), 'image');

export const tagOfPod = (pod: Fields | undefined): string | undefined => /:([\w.-]+)$/.exec(imageOfPod(pod) ?? '')?.[1];

export const envOfPod = (pod: Fields | undefined): Fields[] => listAt(mainContainer(pod), 'env').filter(isFields);

export const hostPathOfPod = (pod: Fields | undefined, volume: string): string | undefined =>
  digString(
    listAt(pod, 'spec', 'volumes').find((item) => dig(item, 'name') === volume),
    'hostPath',
    'path',
  );

/** Where the kubelet's liveness probe goes, if that is over HTTPS. */
export function probeOfPod(pod: Fields | undefined): { server: string; path: string } | undefined {
  const get = dig(mainContainer(pod), 'livenessProbe', 'httpGet');
  if (!isFields(get) || get.scheme !== 'HTTPS') return undefined;
  const named = listAt(mainContainer(pod), 'ports').find((port) => dig(port, 'name') === get.port);
  const port = Number(dig(named, 'containerPort') ?? get.port);
  return {
    server: `https://${joinHostPort(digString(get, 'host') ?? '127.0.0.1', port)}`,
    path: digString(get, 'path') ?? '/',
  };
}

/** Whether two manifests say the same, whoever wrote them. */
export const isSamePod = (a: Fields, b: Fields): boolean => isDeepStrictEqual(essence(a), essence(b));

// kubeadm writes out some empty fields, and before 1.31 it put extra args in another order.
function essence(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) {
    const flagName = (word: unknown): string => String(word).replace(/^(--[^=]*)=.*|.*/s, '$1');
    const items = value.map((item) => essence(item));
    return key === 'command' ? items.toSorted((a, b) => flagName(a).localeCompare(flagName(b))) : items;
  }
  if (!isFields(value)) return value ?? undefined;
  const entries = Object.entries(value).map(([name, inner]) => [name, essence(inner, name)] as const);
  return Object.fromEntries(
    entries.filter(([name, inner]) => inner !== undefined && inner !== '' && name !== 'status'),
  );
}
