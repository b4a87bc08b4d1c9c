// Which nodes a rotation needs, and why one cannot take part.
import { type Node, isControlPlane } from '../../kube/objects.ts';
import { type Finding, fatal } from '../../support/findings.ts';
import { someOf } from '../../support/text.ts';
import { ROTATION_PROTOCOL, announcementOf, isAway } from '../node-labels.ts';
import { isRealNode, nameOf } from '../nodes.observe.ts';
import type { Rotation } from './record.ts';
import { type RotationTask, hasTaken, isForWorkers, stepsLeft } from './steps.ts';

const counts = (node: Node, { givenUp }: RotationTask): boolean =>
  isControlPlane(node) || (isRealNode(node) && !givenUp.includes(nameOf(node)));

export const takesStep = (node: Node, task: RotationTask): boolean =>
  counts(node, task) && (isControlPlane(node) || isForWorkers(task));

export const lacksStep = (node: Node, task: RotationTask): boolean =>
  takesStep(node, task) && !hasTaken(announcementOf(node)?.rotation, task);

export function findObstacle(node: Node): string | undefined {
  const daemon = announcementOf(node);
  if (isAway(node)) return 'it is away';
  if (!daemon) return 'no daemon runs there';
  if (!daemon.takesPart) return 'it has opted out of rollouts';
  return (daemon.protocol ?? 0) < ROTATION_PROTOCOL ? 'its nodeboot is too old' : undefined;
}

/** Looks at all steps that are left, so that a rotation does not begin what it cannot finish. */
export function checkRotationNodes(all: Node[], rotation: Rotation): Finding[] {
  const left = stepsLeft(rotation);
  const dropsKey = left.includes('drop') && !rotation.isFirstKey;
  const stuck = all.flatMap((node) => {
    const isNeeded =
      left.some((step) => lacksStep(node, { ...rotation, step })) ||
      (dropsKey && counts(node, rotation) && isAway(node));
    const obstacle = isNeeded && findObstacle(node);
    return obstacle ? { node, text: `${nameOf(node)} (${obstacle})` } : [];
  });
  return [true, false].flatMap((ofControlPlanes) => {
    const some = stuck.filter(({ node }) => isControlPlane(node) === ofControlPlanes);
    if (some.length === 0) return [];
    const names = some.slice(0, 5).map(({ node }) => nameOf(node));
    const fate = rotation.what === 'ca' ? ' Each must then be reset, and join again.' : '';
    const hint = ofControlPlanes
      ? `Fix that, or give up one that is gone for good with 'nodeboot remove ${names[0]}'.`
      : `Fix that, or go on without them: --give-up ${names.join(',')}.${fate}`;
    return fatal('RolloutNodes', `The rotation needs ${someOf(some.map(({ text }) => text))}`, hint);
  });
}
