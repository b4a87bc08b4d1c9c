// What a machine gets when it joins under the name of a Node that the cluster has.
import type { Node } from '../kube/objects.ts';
import { splitList } from '../kubelet/flag.ts';
import { GRANTED_ROLES_ANNOTATION, roleLabel, rolesIn } from '../kubelet/roles.ts';
import { shellCommand } from '../support/shell.ts';
import { excerpt } from '../support/text.ts';
import type { ObservedNode } from './inputs.ts';
import { OWN_LABELS_ANNOTATION, ROLE_LABELS } from './kinds/node.kind.ts';

// Every kubelet sets these anew.
const KUBELET_LABELS = /^(beta\.)?kubernetes\.io\/(hostname|os|arch)$/;

/** The cordon and labels that stay on the Node though this join has not asked for them. Undefined if there are none. */
export function describeInherited({ name, spec, role }: ObservedNode, node: Node): string | undefined {
  const { labels: present = {}, annotations = {} } = node.metadata;
  // The join takes away those that an earlier join has set.
  const replaced = [
    ...splitList(annotations[OWN_LABELS_ANNOTATION] ?? ''),
    ...rolesIn(annotations, GRANTED_ROLES_ANNOTATION).map(roleLabel),
    ...Object.keys({ ...spec.labels, ...(role === 'control-plane' && ROLE_LABELS) }),
  ];
  const keys = Object.keys(present).filter((key) => !KUBELET_LABELS.test(key) && !replaced.includes(key));
  const parts = [
    node.spec?.unschedulable && ['its cordon, so no new pod is scheduled here', `kubectl uncordon ${name}`],
    keys.length > 0 && [
      `its labels ${excerpt(keys.map((key) => `${key}=${present[key]}`).join(', '), 500)}`,
      shellCommand(['kubectl', 'label', 'node', name, ...keys.map((key) => `${key}-`)]),
    ],
  ].filter((part) => Array.isArray(part));
  if (parts.length === 0) return undefined;
  const what = parts.map(([text]) => text).join(', and ');
  const how = parts.map(([, command]) => command).join(' && ');
  return `This machine takes over the Node ${name} from before, with ${what}. To end that: ${how}`;
}

/** Deleting a control plane's Node would leave its member of etcd. */
export const removalCommand = (name: string, isControlPlane: boolean): string =>
  `${isControlPlane ? 'nodeboot remove' : 'kubectl delete node'} ${name}`;
