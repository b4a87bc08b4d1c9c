import type { Api } from '../../cluster/api.ts';
import { applyObject } from '../../cluster/apply.ts';
import { type ControlPlane, sharedServer } from '../../control-plane/cluster.ts';
import { clusterInfoObjects, kubeadmConfigObjects, kubeletConfigObjects } from '../../control-plane/config-maps.ts';
import { corednsObjects } from '../../control-plane/coredns.ts';
import { kubeProxyObjects } from '../../control-plane/kube-proxy.ts';
import { type Patch, applyPatches } from '../../control-plane/patches.ts';
import { adminBindings, bootstrapRules } from '../../control-plane/rbac.ts';
import type { Phases } from '../../config/phases.ts';
import { type Fields, dig, mergeFields } from '../../support/data.ts';
import { type ApiObject, objectName } from '../../support/object.ts';
import { type Run, recordChanges } from '../run.ts';
import { checksumOf, stateText } from '../state.ts';

export interface ObjectInputs {
  node: ControlPlane;
  ca: string;
  kubeletConfig: Fields;
  proxyConfig: Fields;
  proxyEnv: Fields[];
  patches: Patch[];
}

/** The API objects of the phases that run, apart from Secrets. */
export function clusterObjects(inputs: ObjectInputs, phases: Phases): ApiObject[] {
  const { node, patches } = inputs;
  const { cluster } = node;
  const byPhase: Record<string, () => ApiObject[]> = {
    'upload-config/kubeadm': () => kubeadmConfigObjects(cluster),
    'upload-config/kubelet': () => kubeletConfigObjects(inputs.kubeletConfig),
    'bootstrap-token': () => [...bootstrapRules(), ...clusterInfoObjects(sharedServer(node), inputs.ca)],
    'addon/coredns': () => (cluster.dns.disabled && !phases.alone ? [] : corednsObjects(cluster)),
    'addon/kube-proxy': () =>
      cluster.proxy.disabled && !phases.alone ? [] : kubeProxyObjects(node, inputs.proxyConfig, inputs.proxyEnv),
  };
  const patched = (object: ApiObject): ApiObject => {
    if (object.kind === 'Deployment') return applyPatches(object, 'corednsdeployment', patches);
    return object.kind === 'DaemonSet' ? applyPatches(object, 'kubeproxydaemonset', patches) : object;
  };
  const chosen = Object.entries(byPhase).flatMap(([phase, render]) => (phases.runs(phase) ? render() : []));
  return [...adminBindings(cluster), ...chosen.map(patched)];
}

export const digestOf = (value: unknown): string => checksumOf(stateText(value)).slice(0, 32);

export const digestsOf = (objects: ApiObject[]): Record<string, string> =>
  Object.fromEntries(objects.map((object) => [objectName(object), digestOf(object)]));

/** Applies the objects, all at once, except those that `applied` says were applied as they are now. */
export async function publishObjects(
  run: Run,
  api: Api,
  objects: ApiObject[],
  applied: Record<string, string>,
): Promise<void> {
  const due = objects.filter((object) => applied[objectName(object)] !== digestOf(object));
  const outcomes = await Promise.all(due.map((object) => applyObject(api, object, run, updateOf(object))));
  recordChanges(
    run,
    due.flatMap((object, index) => {
      const action = outcomes[index]?.action;
      return action ? [{ action, target: objectName(object) }] : [];
    }),
  );
}

// The Corefile and the number of DNS servers are an administrator's to tune.
function updateOf(object: ApiObject): ApiObject {
  if (objectName(object) === 'ConfigMap/kube-system/coredns') return { ...object, data: undefined };
  return dig(object, 'spec', 'replicas') === 2
    ? (mergeFields(object, { spec: { replicas: null } }) as ApiObject)
    : object;
}
