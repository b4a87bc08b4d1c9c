import type { Api } from '../../cluster/api.ts';
import { awaitNode } from '../../cluster/heartbeat.ts';
import { type Node, isReady, nodePath, readyCondition } from '../../cluster/objects.ts';
import { splitList } from '../../kubelet/flag.ts';
import { minorOf } from '../../kubelet/version.ts';
import { compareText, digString } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { TimedOut, retry } from '../../support/waiting.ts';
import { type Run, recordChanges } from '../run.ts';
import type { RenderedNode } from './render.ts';

const CRI_SOCKET_ANNOTATION = 'kubeadm.alpha.kubernetes.io/cri-socket';

/** The keys of the labels that nodeboot set, so that it can take away its own and leave everyone else's. */
const OWN_LABELS_ANNOTATION = 'nodeboot/labels';

export interface NodePatch {
  metadata: { labels: Record<string, string | null>; annotations: Record<string, string | null> };
}

/** What a Node lacks. A kubelet sets labels only when it creates its Node, so they are patched on. */
export function patchFor(
  node: Node,
  labels: Record<string, string>,
  { facts, settings }: RenderedNode,
): NodePatch | undefined {
  const { labels: present = {}, annotations = {} } = node.metadata ?? {};
  const dropped = splitList(annotations[OWN_LABELS_ANNOTATION] ?? '').map((key) => [key, null] as const);
  const versions = [facts.kubeletVersion.value, digString(settings.clusterConfig, 'kubernetesVersion') ?? ''];
  const wanted = {
    [OWN_LABELS_ANNOTATION]: Object.keys(labels).sort(compareText).join(',') || null,
    // Before 1.34, 'kubeadm upgrade' looks for the runtime's socket here.
    ...(versions.some((version) => minorOf(version) < 34) && { [CRI_SOCKET_ANNOTATION]: facts.criSocket.value }),
  };
  const metadata = {
    labels: differing({ ...Object.fromEntries(dropped), ...labels }, present),
    annotations: differing(wanted, annotations),
  };
  return Object.values(metadata).some((fields) => Object.keys(fields).length > 0) ? { metadata } : undefined;
}

const differing = (
  wanted: Record<string, string | null>,
  present: Record<string, string>,
): Record<string, string | null> =>
  Object.fromEntries(Object.entries(wanted).filter(([key, value]) => (present[key] ?? null) !== value));

export const patchChange = (nodeName: string): { action: string; target: string } => ({
  action: 'patch',
  target: `node/${nodeName}`,
});

export async function patchNode(run: Run, api: Api, name: string, patch: NodePatch | undefined): Promise<void> {
  if (!patch) return;
  await run.timed('patch', () =>
    retry(run, () => api.call('PATCH', nodePath(name), { body: patch, signal: run.signal })),
  );
  recordChanges(run, [patchChange(name)]);
}

export async function awaitReady(run: Run, api: Api, name: string, known: Node | undefined): Promise<void> {
  if (isReady(known)) return;
  run.reporter.step(`Waiting for ${name} to be Ready`);
  let latest = known;
  try {
    await run.timed('ready', () => awaitNode(api, name, run, (node) => isReady((latest = node))));
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    throw new NodebootError(
      'NODE_NOT_READY',
      `${name} has joined, but was not Ready at the deadline: ${readyCondition(latest)?.message ?? 'it has no status'}`,
      'A node is not Ready until a network plugin runs on it. Nothing was undone.',
    );
  }
}
