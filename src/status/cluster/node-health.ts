// One node's line of `status --cluster`, from its Node.
import { type Node, readyCondition, isControlPlane } from '../../kube/objects.ts';
import type { Revision } from '../../kube/revision.ts';
import { announcementOf, isAway } from '../../rollout/node-labels.ts';
import { nameOf } from '../../rollout/nodes.observe.ts';
import { comparing, kubeletVersionOf } from '../../rollout/progress.ts';
import { settingsOf } from '../../rollout/stored-settings.ts';
import { excerpt } from '../../support/text.ts';
import { type NodeStatus, statusOf } from './node-status.ts';

export interface NodeHealth {
  name: string;
  role: 'control-plane' | 'worker';
  /** `silent`: its kubelet does not report. `no-daemon`: nothing probes it. `changing`: a nodeboot is at work there. */
  health: 'healthy' | 'unhealthy' | 'silent' | 'no-daemon' | 'changing';
  /** The first cause, and the step that fixes it. */
  cause?: string;
  hint?: string;
  kubeletVersion: string;
  runtimeVersion: string;
  nodebootVersion?: string;
  /** The newest revision whose settings it has. */
  revision?: number;
  cordoned: boolean;
  /** When the first of its certificates expires. */
  expiresAt?: string;
  /** Absent if it is not known. */
  needsReboot?: boolean;
}

interface Described {
  health: NodeHealth;
  status?: NodeStatus;
  /** The status is from a daemon that runs, on a node that reports. */
  isCurrent: boolean;
}

/** `lapsed` are the nodes whose Leases have run out. */
export function healthReader(revisions: Revision[], lapsed: Set<string>): (node: Node) => Described {
  const revisionOf = revisionReader(revisions);
  return (node) => {
    const status = statusOf(node);
    const absence = findAbsence(node, status, lapsed);
    const health: NodeHealth = {
      name: nameOf(node),
      role: isControlPlane(node) ? 'control-plane' : 'worker',
      ...(absence ?? verdictOf(node, status!)),
      kubeletVersion: kubeletVersionOf(node),
      runtimeVersion: excerpt(node.status?.nodeInfo?.containerRuntimeVersion ?? '', 100),
      nodebootVersion: status?.nodeboot && excerpt(status.nodeboot, 100),
      revision: revisionOf(node),
      cordoned: node.spec?.unschedulable === true,
      expiresAt: status?.expiresAt,
      needsReboot: absence ? undefined : !!announcementOf(node)?.reboot,
    };
    return { health, status, isCurrent: !absence };
  };
}

type Verdict = Pick<NodeHealth, 'health' | 'cause' | 'hint'>;

function findAbsence(node: Node, status: NodeStatus | undefined, lapsed: Set<string>): Verdict | undefined {
  const isRunning = !!status && status.state !== 'stopped' && status.bootId === node.status?.nodeInfo?.bootID;
  if (isAway(node) || lapsed.has(nameOf(node))) {
    // A daemon outlives its kubelet, and may have said why that is silent.
    const { cause, hint } = isRunning && status.state === 'unhealthy' ? status : {};
    const way = "Look at the host. If it is gone for good, run 'nodeboot remove' with its name.";
    const said = cause ? `. Its daemon last said: ${cause}` : '';
    return { health: 'silent', cause: `Its kubelet does not report${said}`, hint: hint ?? way };
  }
  if (isRunning) return undefined;
  const { cause, hint } = explainNoDaemon(node, status);
  const fault = faultOfNode(node);
  return { health: 'no-daemon', cause: fault ? `${cause}. ${fault}` : cause, hint };
}

const FIRST_REPORT_MS = 120_000;

function explainNoDaemon(node: Node, status: NodeStatus | undefined): { cause: string; hint: string } {
  // A daemon that a join has started lets the first pods have the processor, and then takes a while to report.
  const isNew = Date.now() - Date.parse(node.metadata.creationTimestamp ?? '') < FIRST_REPORT_MS;
  const enable = "'systemctl enable --now nodeboot' there.";
  const hint =
    isNew && !status
      ? `It has only just joined, so look again in a minute. If it stays so, run ${enable}`
      : `Run ${enable}`;
  if (status?.state === 'stopped') return { cause: 'Its daemon has stopped', hint };
  if (status) return { cause: 'No daemon has run there since its boot', hint };
  if (!announcementOf(node)) return { cause: 'No daemon runs there', hint };
  return { cause: 'No daemon has published a status', hint: 'Upgrade nodeboot there, and restart its daemon.' };
}

/** The kubelet reports more often than the daemon looks. */
function verdictOf(node: Node, { state, cause, hint }: NodeStatus): Verdict {
  if (state === 'unhealthy') return { health: state, cause, hint };
  if (state === 'changing') return { health: state, cause };
  const fault = faultOfNode(node);
  return fault ? { health: 'unhealthy', cause: fault } : { health: 'healthy' };
}

function faultOfNode(node: Node): string | undefined {
  const ready = readyCondition(node);
  if (ready?.status !== 'True') return excerpt(`It is not Ready: ${ready?.message}`);
  const pressure = node.status?.conditions?.find(
    ({ type, status }) => status === 'True' && /Pressure$|^NetworkUnavailable$/.test(type),
  );
  return pressure && excerpt(`It has ${pressure.type}: ${pressure.message}`);
}

/** A kubelet of another patch release than any revision's is the node's own choice, and does not count. */
function revisionReader(revisions: Revision[]): (node: Node) => number | undefined {
  const newestFirst = revisions.toReversed().map(({ number, settings }) => {
    const stored = settingsOf({ files: { id: '', paths: [] }, ...settings });
    const change = { kubernetesVersion: stored.cluster.kubernetesVersion, isStored: true };
    return { number, changesOf: comparing(change, stored) };
  });
  return (node) => {
    const matching = (ignored?: string): number | undefined =>
      newestFirst.find(({ changesOf }) => changesOf(node).every((change) => change === ignored))?.number;
    return announcementOf(node) && (matching() ?? matching('kubelet'));
  };
}
