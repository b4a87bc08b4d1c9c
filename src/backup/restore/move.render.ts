// A control plane's manifests and kubeconfigs, for a host of another name or address. All else in them stays.
import { isDeepStrictEqual } from 'node:util';
import type { ControlPlane } from '../../manifests/cluster.ts';
import { type AddressChange, moveText, moveValues } from '../../manifests/moved-address.ts';
import { mainContainer } from '../../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../../manifests/static-pod.render.ts';
import type { Fields } from '../../support/data.ts';
import { parseYamlFields, toYaml } from '../../support/yaml.ts';
import type { FileWithContent } from '../format.ts';
import type { Backup } from '../read.observe.ts';
import { clusterOfOne } from './etcdutl.render.ts';

interface Move extends AddressChange {
  names: { from: string; to: string };
}

/** A backup's files as this host is to have them. */
export function movedFiles(backup: Backup, { nodeName, address }: ControlPlane): FileWithContent[] {
  const move = { from: [backup.address], to: address, names: { from: backup.state.nodeName, to: nodeName } };
  return backup.files.map((file) => {
    if (/^\/etc\/kubernetes\/[\w-]+\.conf$/.test(file.path)) return { ...file, content: moveText(file.content, move) };
    const component = COMPONENTS.find((name) => manifestPath(name) === file.path);
    const pod = component && parseYamlFields(file.content);
    if (!pod) return file;
    const moved = component === 'etcd' ? moveEtcd(pod, move) : moveValues(pod, move);
    return isDeepStrictEqual(moved, pod) ? file : { ...file, content: toYaml(moved) };
  });
}

/** etcd's manifest, for the only member of its cluster. */
function moveEtcd(original: Fields, move: Move): Fields {
  const pod = moveValues(original, move);
  const container = mainContainer(pod) as Fields;
  const rewrite = (change: (word: string) => string | string[]): void => {
    for (const field of ['command', 'args'])
      if (Array.isArray(container[field])) container[field] = container[field].map(String).flatMap(change);
  };
  rewrite((word) => (word === `--name=${move.names.from}` ? `--name=${move.names.to}` : word));
  rewrite((word) => (word.startsWith('--initial-cluster=') ? `--initial-cluster=${clusterOfOne(pod)}` : word));
  rewrite((word) => (word === '--initial-cluster-state=existing' ? [] : word));
  return pod;
}
