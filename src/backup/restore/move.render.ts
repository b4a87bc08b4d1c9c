// A control plane's manifests and kubeconfigs, for a host of another name or address. All else in them stays.
import { familyOf } from '../../support/address.ts';
import { type Fields, isFields } from '../../support/data.ts';
import { clusterOfOne } from './etcdutl.render.ts';
import { mainContainer } from '../../manifests/read-pod.ts';

export interface Move {
  from: { nodeName: string; address: string };
  to: { nodeName: string; address: string };
}

export function moveText(text: string, { from, to }: Move): string {
  const [before, after] = familyOf(from.address) === 4 ? ['[\\w.-]', '[\\w/-]|\\.\\w'] : ['[\\w:]', '[\\w:/]'];
  return text.replaceAll(
    new RegExp(`(?<!${before})${from.address.replaceAll('.', '\\.')}(?!${after})`, 'g'),
    to.address,
  );
}

export function movePod(pod: Fields, move: Move): Fields {
  const walk = (value: unknown): unknown => {
    if (typeof value === 'string') return moveText(value, move);
    if (Array.isArray(value)) return value.map(walk);
    return isFields(value)
      ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, walk(inner)]))
      : value;
  };
  return walk(pod) as Fields;
}

/** etcd's manifest, for the only member of its cluster. */
export function moveEtcd(original: Fields, move: Move): Fields {
  const pod = movePod(original, move);
  const container = mainContainer(pod) as Fields;
  const rewrite = (change: (word: string) => string | string[]): void => {
    for (const field of ['command', 'args'])
      if (Array.isArray(container[field])) container[field] = container[field].map(String).flatMap(change);
  };
  rewrite((word) => (word === `--name=${move.from.nodeName}` ? `--name=${move.to.nodeName}` : word));
  rewrite((word) => (word.startsWith('--initial-cluster=') ? `--initial-cluster=${clusterOfOne(pod)}` : word));
  rewrite((word) => (word === '--initial-cluster-state=existing' ? [] : word));
  return pod;
}
