// From a command line to its task, and the checks of that.
import type { Config } from '../../config/config.ts';
import type { SystemInfo } from '../../host/system.ts';
import { oldestVersions } from '../../install/software.ts';
import { type Node, isControlPlane } from '../../kube/objects.ts';
import { isOlder } from '../../manifests/version-label.ts';
import { NodebootError } from '../../support/errors.ts';
import { type Finding, fail, fatal } from '../../support/findings.ts';
import { announcementOf, isAway, reportOf } from '../node-labels.ts';
import { nameOf } from '../nodes.observe.ts';
import { isDue } from '../progress.ts';
import type { Rollout } from '../record.ts';
import { type Task, describeTask } from '../task.ts';
import { specOf } from './options.ts';
import type { Plan } from './plan.observe.ts';

/** Undefined for a rollout of a version, settings or files. */
export function taskOf(config: Config): Task | undefined {
  const { restart, reboot, ifRequired, containerdVersion, kubernetesVersion, files, replace, removeAddons } =
    specOf(config);
  const { KubeletConfiguration, ClusterConfiguration, NodebootConfiguration } = config.documents;
  const ofSwitches = NodebootConfiguration?.localBalancer !== undefined || NodebootConfiguration?.hardened;
  const ofNodes = [kubernetesVersion, files, replace, KubeletConfiguration, ClusterConfiguration, ofSwitches].some(
    Boolean,
  );
  const hasAddons = !!NodebootConfiguration?.addons?.length || !!removeAddons?.length;
  const [task, other]: Task[] = [
    ...(restart ? [{ restart }] : []),
    ...(reboot ? [{ reboot: ifRequired ? ('if-required' as const) : ('always' as const) }] : []),
    ...(containerdVersion ? [{ containerdVersion }] : []),
  ];
  if (hasAddons && specOf(config).selector)
    throw new NodebootError('USAGE', 'An add-on is for the whole cluster', 'Leave --selector out.');
  if (task && (other || ofNodes || hasAddons))
    throw new NodebootError(
      'USAGE',
      `A rollout of ${describeTask(task)} takes no other change`,
      'Roll them out one after the other.',
    );
  return task ?? (hasAddons && !ofNodes ? { addons: true } : undefined);
}

const RESUMES_WITHIN_MS = 86_400_000;

/** The same command goes on with a reboot that has stopped, unless its nodes may need another by now. */
export const isStoppedReboot = ({ id, task, phase, startedAt }: Rollout, all: Node[]): boolean =>
  task?.reboot === 'always' &&
  phase !== 'done' &&
  Date.now() - Date.parse(startedAt) < RESUMES_WITHIN_MS &&
  !all.some((node) => reportOf(node, id)?.state === 'done' && announcementOf(node)?.reboot);

/** The Node of the host that this process runs on, if the rollout would reboot it and the process with it. */
export async function findOwnNode(system: SystemInfo, { rollout, selected }: Plan): Promise<string | undefined> {
  const { bootId } = rollout.task?.reboot ? await system.identity() : {};
  return selected.find(({ node }) => bootId && node.status?.nodeInfo?.bootID === bootId)?.progress.name;
}

export const canCoordinate = (node: Node): boolean =>
  isControlPlane(node) && !isAway(node) && !!announcementOf(node)?.takesPart && !!announcementOf(node)?.protocol;

export function checkTask({ rollout: { task }, stored, all, selected }: Plan, ownNode: string | undefined): Finding[] {
  const { kubernetesVersion, etcd } = stored.cluster;
  const oldest = oldestVersions(kubernetesVersion).containerd!;
  const rebootsOwn = selected.some(({ node, progress }) => nameOf(node) === ownNode && isDue(progress));
  return [
    isOlder(task?.containerdVersion ?? '', oldest) &&
      fail('VersionSkew', `Kubernetes ${kubernetesVersion} needs containerd ${oldest} or newer`, 'Name a newer one.'),
    task?.restart === 'etcd' &&
      !!etcd.external &&
      fatal('RolloutNodes', 'The cluster has an external etcd', 'Restart that where it runs.'),
    rebootsOwn &&
      !all.some(canCoordinate) &&
      fatal(
        'RolloutNodes',
        `No control plane has a daemon that could finish the rollout while ${ownNode} reboots`,
        'Run this on a machine outside the cluster.',
      ),
  ].filter((finding) => !!finding);
}
