import type { Api } from '../../kube/api.ts';
import { type Node, nodePath } from '../../kube/objects.ts';
import { type NodeAnnotations, annotationsOf } from '../node-labels.ts';

/** Writes a node's annotations to its own Node, and gives that Node. */
export const sendReport = (api: Api, name: string, values: NodeAnnotations, signal: AbortSignal): Promise<Node> =>
  api.call('PATCH', nodePath(name), { body: { metadata: { annotations: annotationsOf(values) } }, signal });
