import { dataDirOfPod } from '../../control-plane/read-pod.ts';
import { manifestPath } from '../../control-plane/static-pod.ts';
import type { Kind, Resource } from '../../engine/resource.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { findDataFault, findMountFault } from './cluster-identity.ts';

/** The engine adds this guard to every plan that may start a control plane's pods. It needs all other resources. */
export interface StoredData extends Resource {
  /** The plan gives etcd other data. */
  isRestore: boolean;
}

export const kind: Kind<StoredData> = {
  scope: 'file',
  async compare({ id, isRestore }, view) {
    if (view.host.target.root !== '/') return [];
    const planned = dataDirOfPod(parseYamlFields((await view.read(manifestPath('etcd'))) ?? ''));
    const refusal = (await findMountFault(view, planned)) ?? (isRestore ? undefined : await findDataFault(view));
    return refusal ? [{ action: 'fix', target: id, refusal }] : [];
  },
};
