// Which rotation a command stands for, and the rollout of its next step.
import { randomBytes } from 'node:crypto';
import type { Documents } from '../../config/kinds.ts';
import type { Run } from '../../engine/run.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import { readSubject } from '../../health/subject.observe.ts';
import { isControlPlane } from '../../kube/objects.ts';
import { pinsOf } from '../../pki/inspect.ts';
import { mergeFields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { retry } from '../../support/waiting.ts';
import { announcementOf } from '../node-labels.ts';
import { nameOf } from '../nodes.observe.ts';
import { checkedPlan, newRollout, owedVersionOf, underWay } from '../plan/checked-plan.ts';
import type { ClusterState, Plan, Planner } from '../plan/plan.observe.ts';
import type { Pace } from '../record.ts';
import { loadKey } from './keys.ts';
import { checkRotationNodes } from './nodes.ts';
import { type Rotation, readRotation } from './record.ts';
import type { KeyName } from './steps.ts';

export type RotateSpec = NonNullable<NonNullable<Documents['NodebootConfiguration']>['rotate']> & { key: KeyName };

/** The unfinished rotation, or else `begun`, or a new one. Throws if it could not be finished. */
export async function findRotation(
  run: Planner,
  { all, previous }: ClusterState,
  spec: RotateSpec,
  begun?: Rotation,
): Promise<Rotation> {
  const { key: what, giveUp = [] } = spec;
  const stored = await retry(run, () => readRotation(run.api, run.signal));
  if (previous?.phase === 'running' && previous.task?.rotate?.what !== what) throw underWay(previous);
  if (stored && stored.what !== what)
    throw new NodebootError(
      'ROLLOUT_BUSY',
      `The rotation of the ${stored.what} is not finished`,
      `Finish it with 'nodeboot rotate ${stored.what}'.`,
    );
  const controlPlanes = all.filter(isControlPlane);
  for (const name of giveUp.filter((item) => !stored?.givenUp.includes(item))) {
    if (!all.some((node) => nameOf(node) === name))
      throw new NodebootError('USAGE', `The cluster has no Node ${name}`, "See 'kubectl get nodes'.");
    if (controlPlanes.some((node) => nameOf(node) === name))
      throw new NodebootError(
        'USAGE',
        `${name} is a control plane, and would come back with the old key`,
        `Give it up with 'nodeboot remove ${name}'.`,
      );
  }

  // After a restore, a control plane may lack the keys of the stored rotation. From any step, it is safe to begin anew.
  const isLost = controlPlanes.some(
    (node) => announcementOf(node) && announcementOf(node)?.rotation?.id !== stored?.id,
  );
  const found = stored && !isLost ? stored : begun?.step === 'offer' ? begun : undefined;
  const rotation: Rotation = {
    ...(found ?? { version: 1, what, id: randomBytes(4).toString('hex'), step: 'offer', shown: {} }),
    isFirstKey:
      stored?.isFirstKey ?? (what === 'encryption-key' && controlPlanes.some((node) => announcementOf(node)?.isPlain)),
    givenUp: [...new Set([...(stored?.givenUp ?? []), ...giveUp])],
  };
  if (!rotation.isDone) enforce((run.result.checks = checkRotationNodes(all, rotation)), run.reporter);
  return rotation;
}

/** Each node makes these checks in the first step. Made here too, they show in a dry run and before the question. */
export async function checkThisHost(run: Run, rotation: Rotation, ignoredChecks: string[] = []): Promise<void> {
  const turn = {
    ...rotation,
    subject: await readSubject(run.host.target),
    isControlPlane: true,
    held: {},
    ignoredChecks,
  };
  run.result.checks = ignoreFailures(await (await loadKey(rotation.what)).check(run, turn), ignoredChecks);
  enforce(run.result.checks, run.reporter);
}

/** A CA that the user supplies must be the one that an unfinished rotation has begun with. */
export function requireSameCa({ shown }: Rotation, supplied: string | undefined): void {
  if (!supplied || !shown.ca || pinsOf(shown.ca)[0] === pinsOf(supplied)[0]) return;
  throw new NodebootError(
    'ROLLOUT_BUSY',
    'A rotation to another CA is not finished',
    "Finish it with 'nodeboot rotate ca', without --ca.",
  );
}

/** A rollout of this step that was cut short goes on. One of an earlier step gives way, as its nodes have all finished. */
export function planStep(
  run: Planner,
  state: ClusterState,
  spec: RotateSpec,
  { what, id, step, shown, givenUp }: Rotation,
): Promise<Plan> {
  const { previous } = state;
  const author = { command: `rotate ${what}`, request: `rotate ${id} ${step}` };
  const fresh = newRollout(run, {}, author);
  const pace = mergeFields(fresh.pace, {
    maxUnavailable: spec.maxUnavailable,
    ignoredChecks: spec.ignorePreflightErrors,
  }) as Pace;
  const base =
    previous?.phase === 'running' && previous.request === author.request
      ? previous
      : { ...fresh, owedVersion: owedVersionOf(state) };
  return checkedPlan(run, { ...base, pace, task: { rotate: { what, id, step, shown, givenUp } } }, state);
}
