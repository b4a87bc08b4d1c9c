// The coordinator's changes of a Node and its pods. Each is one write, so a kill cannot leave it half made.
import type { Load } from '../../cluster/node-load.observe.ts';
import { type Api, ApiBusy, ApiError, allowStatus, find, hasStatus } from '../../kube/api.ts';
import { type Node, nodePath } from '../../kube/objects.ts';
import { type Fields, digString } from '../../support/data.ts';
import { messageOf } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import {
  CORDON_LABEL,
  DAEMON_ANNOTATION,
  type NodeUpdate,
  REPORT_ANNOTATION,
  UPDATE_LABEL,
  formatUpdate,
} from '../node-labels.ts';

/** Gives the Node as it is afterwards, or undefined if it has been deleted. */
export type NodeStep = (api: Api, name: string, signal: AbortSignal) => Promise<Node | undefined>;

function patch(body: Fields): NodeStep {
  return (api, name, signal) => api.call<Node>('PATCH', nodePath(name), { body, signal }).catch(allowStatus(404));
}

const updateLabel = (update?: NodeUpdate): Fields => ({ [UPDATE_LABEL]: update ? formatUpdate(update) : null });

/** Sets or removes the label that tells a node what to do. A new update also removes the node's earlier report. */
export function label(update?: NodeUpdate): NodeStep {
  const annotations = update?.step === 'prepare' ? { [REPORT_ANNOTATION]: null } : undefined;
  return patch({ metadata: { labels: updateLabel(update), annotations } });
}

/** The same write sets the label and cordons, so the label never claims a cordon that somebody else has made. */
export function cordon(rolloutId: string): NodeStep {
  return async (api, name, signal) => {
    const node = await find<Node>(api, nodePath(name), signal);
    if (!node || node.spec?.unschedulable) return node;
    const metadata = { resourceVersion: node.metadata.resourceVersion, labels: { [CORDON_LABEL]: rolloutId } };
    return patch({ metadata, spec: { unschedulable: true } })(api, name, signal);
  };
}

interface Release {
  /** The label that stays, on a node that is to catch up. */
  update?: NodeUpdate;
  uncordons: boolean;
  /** For a daemon that does not answer, so that nothing waits for it. A daemon that runs announces itself again. */
  forgetsDaemon?: boolean;
}

/** Ends a node's update. */
export function release({ update, uncordons, forgetsDaemon }: Release): NodeStep {
  const labels = { ...updateLabel(update), [CORDON_LABEL]: null };
  const annotations = forgetsDaemon ? { [DAEMON_ANNOTATION]: null } : undefined;
  return patch({ metadata: { labels, annotations }, spec: uncordons ? { unschedulable: null } : undefined });
}

/** Gives the refusal, if there is one. */
export async function evict(api: Api, pod: Load['movable'][number], signal: AbortSignal): Promise<string | undefined> {
  const { name, namespace, uid } = pod;
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await api.call('POST', `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { body, signal });
  } catch (error) {
    if (hasStatus(error, 404, 409)) return undefined;
    const causes = error instanceof ApiBusy ? error.causes : [];
    const budget = causes.find((cause) => digString(cause, 'reason') === 'DisruptionBudget');
    // A webhook may refuse with a bare 429, a pod under two budgets gets a 500, and one in a dying namespace a 403.
    const isRefusal = error instanceof ApiError || (error instanceof ApiBusy && [429, 500].includes(error.status));
    if (!isRefusal) throw error;
    return excerpt(digString(budget, 'message') ?? messageOf(error));
  }
}
