// `status --cluster`, which only reads what the kubelets and the daemons have published.
import { readHistory } from '../../cluster/revisions.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { listAll } from '../../kube/follow.ts';
import { NODES_PATH, type Node } from '../../kube/objects.ts';
import { explainRefusal, inOrder } from '../../rollout/nodes.observe.ts';
import { failoverAdminClient } from '../../state/admin.ts';
import { NodebootError } from '../../support/errors.ts';
import { someOf } from '../../support/text.ts';
import { retry } from '../../support/waiting.ts';
import { findLapsedLeases } from './leases.observe.ts';
import { type NodeHealth, healthReader } from './node-health.ts';

export interface ClusterStatus {
  /** The revision of the cluster's settings. */
  revision?: number;
  nodes: NodeHealth[];
  /** What each control plane says of etcd. `unknown` for one that says nothing. */
  etcd: { node: string; outcome: string; observed?: string }[];
  /** The newest sound backup that a control plane knows of. */
  lastBackup?: { node: string; at: string };
  /** A line for each cause, with the nodes that have it. None for a healthy cluster. */
  problems: string[];
}

export interface ClusterStatusOptions {
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  timeoutMs?: number;
}

/** Every node's health, from one place. Throws UNHEALTHY unless each is known to be healthy. */
export function clusterStatus(context: Context, options: ClusterStatusOptions = {}): Promise<Result & ClusterStatus> {
  return runCommand(context, options.timeoutMs ?? 15_000, async (run) => {
    const status = await readCluster(run, options.kubeconfig).catch((error: unknown) => {
      if (!(error instanceof NodebootError) || error.exitCode !== 4) throw error;
      const problem = `The cluster does not answer. ${error.message}`;
      Object.assign(run.result, { nodes: [], etcd: [], problems: [problem] });
      throw new NodebootError('UNHEALTHY', problem, "Run 'nodeboot status' on a control plane.");
    });
    const causes = groupCauses(status.nodes);
    const problems = causes.map(({ names, cause }) => `${someOf(names)}: ${cause}`);
    Object.assign(run.result, status, { problems });
    if (problems.length === 0) return { ...status, problems };
    const hints = causes.map(({ names, hint }) => `${someOf(names, 2)}: ${hint}`);
    throw new NodebootError('UNHEALTHY', problems.join('\n'), hints.join('\n'));
  });
}

async function readCluster(run: Run, kubeconfig: string | undefined): Promise<Omit<ClusterStatus, 'problems'>> {
  const api = await failoverAdminClient(run, kubeconfig);
  const { signal } = run;
  const read = () =>
    Promise.all([
      listAll<Node>(api, NODES_PATH, () => true, signal),
      findLapsedLeases(api, signal),
      readHistory(api, signal),
    ]).catch(explainRefusal);
  const [{ items }, lapsed, { revisions }] = await retry(run, read);
  const described = inOrder(items).map(healthReader(revisions, lapsed));
  const controlPlanes = described.filter(({ health }) => health.role === 'control-plane');
  const etcd = controlPlanes.map(({ health, status, isCurrent }) => ({
    node: health.name,
    outcome: (isCurrent && status?.etcdOutcome) || 'unknown',
    observed: isCurrent ? status?.etcd : undefined,
  }));
  const backups = controlPlanes.flatMap(({ health, status }) =>
    status?.lastBackupAt ? { node: health.name, at: status.lastBackupAt } : [],
  );
  const [lastBackup] = backups.sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  return { revision: revisions.at(-1)?.number, nodes: described.map(({ health }) => health), etcd, lastBackup };
}

function groupCauses(nodes: NodeHealth[]): { names: string[]; cause: string; hint: string }[] {
  const groups = new Map<string, ReturnType<typeof groupCauses>[number]>();
  for (const { name, health, cause = '', hint = "Run 'nodeboot status' there." } of nodes) {
    if (health === 'healthy' || health === 'changing') continue;
    if (!groups.has(cause)) groups.set(cause, { names: [], cause, hint });
    groups.get(cause)!.names.push(name);
  }
  return [...groups.values()];
}
