// A control plane's manifests and kubeconfigs, for a host of another name or address. All else in them stays.
import { isDeepStrictEqual } from 'node:util';
import { mainContainer } from '../../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../../manifests/static-pod.render.ts';
import { familyOf } from '../../support/address.ts';
import type { Fields } from '../../support/data.ts';
import { parseYamlFields, toYaml } from '../../support/yaml.ts';
import type { FileWithContent } from '../format.ts';
import type { Backup } from '../read.observe.ts';
import { clusterOfOne } from './etcdutl.render.ts';

interface Move {
  from: { nodeName: string; address: string };
  to: { nodeName: string; address: string };
}

/** A backup's files as this host is to have them. */
export function movedFiles(backup: Backup, { nodeName, address }: Move['to']): FileWithContent[] {
  const move = { from: { nodeName: backup.state.nodeName, address: backup.address }, to: { nodeName, address } };
  return backup.files.map((file) => {
    if (/^\/etc\/kubernetes\/[\w-]+\.conf$/.test(file.path)) return { ...file, content: moveText(file.content, move) };
    const component = COMPONENTS.find((name) => manifestPath(name) === file.path);
    const pod = component && parseYamlFields(file.content);
    if (!pod) return file;
    const moved = component === 'etcd' ? moveEtcd(pod, move) : movePod(pod, move);
    return isDeepStrictEqual(moved, pod) ? file : { ...file, content: toYaml(moved) };
  });
}

function moveText(text: string, { from, to }: Move): string {
  const [before, after] = familyOf(from.address) === 4 ? ['[\\w.-]', '[\\w/-]|\\.\\w'] : ['[\\w:]', '[\\w:/]'];
  const address = new RegExp(`(?<!${before})${from.address.replaceAll('.', '\\.')}(?!${after})`, 'g');
  return text.replaceAll(address, to.address);
}

function movePod(pod: Fields, move: Move): Fields {
  const moveValue = (_: string, value: unknown): unknown => (typeof value === 'string' ? moveText(value, move) : value);
  return JSON.parse(JSON.stringify(pod), moveValue) as Fields;
}

/** etcd's manifest, for the only member of its cluster. */
function moveEtcd(original: Fields, move: Move): Fields {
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
