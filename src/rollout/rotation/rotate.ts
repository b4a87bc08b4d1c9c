// `rotate`. The cluster holds all of its state, so the same command goes on from wherever it was stopped.
import type { Config } from '../../config/config.ts';
import { localPathOf } from '../../config/local-path.ts';
import { commandMode } from '../../config/mode.ts';
import { requireArgument } from '../../config/options.ts';
import { perform } from '../../engine/actions.ts';
import { requireConsent } from '../../engine/confirm.ts';
import { type Context, type Result, type Run, recordChanges, runCommand } from '../../engine/run.ts';
import { pinsOf } from '../../pki/inspect.ts';
import { adminAccess } from '../../state/admin.ts';
import { NodebootError } from '../../support/errors.ts';
import { withPlanner } from '../plan/checked-plan.ts';
import { type RolloutOptions, carryOut } from '../start.ts';
import { type Aftermath, finishRotation } from './finish.apply.ts';
import { type RotateSpec, checkThisHost, findRotation, planStep, requireSameCa } from './plan.observe.ts';
import type { Rotation } from './record.ts';
import { takeStepEverywhere } from './stage.apply.ts';
import { type KeyName, describeStep, stepsLeft } from './steps.ts';
import { readSuppliedCas, refuseVouching } from './supplied.observe.ts';

export interface RotateResult extends Result, Aftermath {
  key: KeyName;
}

export type RotateOptions = Omit<RolloutOptions, 'planned'>;

/** Replaces the key that `rotate.key` names on every node, with no outage. */
export function rotate(config: Config, context: Context, options: RotateOptions = {}): Promise<RotateResult> {
  return runCommand(context, Infinity, async (run) => {
    const given = config.documents.NodebootConfiguration?.rotate;
    const key = requireArgument(given?.key, 'key', 'rotate encryption-key') as KeyName;
    return { key, ...(await rotateKey(run, config, { ...given, key }, options)) };
  });
}

export async function rotateKey(
  run: Run,
  config: Config,
  spec: RotateSpec,
  options: RotateOptions,
): Promise<Aftermath> {
  const { key, ca } = spec;
  const { kubeconfig } = options;
  if (ca && key !== 'ca') throw new NodebootError('USAGE', "--ca is for 'rotate ca'", 'Leave it out.');
  if (key === 'ca' && kubeconfig)
    throw new NodebootError(
      'USAGE',
      'A kubeconfig from the old CA stops working before the rotation ends',
      'Run this on a control plane, without --kubeconfig.',
    );
  const supplied = ca ? await readSuppliedCas(run, localPathOf(config, ca, 'rotate', 'ca')) : undefined;
  const first = await withPlanner(run, config, kubeconfig, (planner, state) => findRotation(planner, state, spec));
  requireSameCa(first, supplied?.['ca.crt']);
  if (supplied && first.step === 'offer') {
    const { ca: present = '' } = await adminAccess(run.host.target);
    const [pin] = pinsOf(supplied['ca.crt']!);
    if (pinsOf(present)[0] === pin) return { caCertHash: pin };
    refuseVouching(supplied['ca.crt']!, present, ca!);
  }
  if (!kubeconfig && first.step === 'offer') await checkThisHost(run, first, spec.ignorePreflightErrors);

  const steps = stepsLeft(first).map((step) => ({ action: step, target: key }));
  async function takeAll(): Promise<Aftermath> {
    const question = `${first.step === 'offer' ? 'Rotate' : 'Finish the rotation of'} the ${key === 'ca' ? 'CA' : key}? Each pass restarts the control planes in turn, and there is no way back.`;
    if (!config.documents.NodebootConfiguration?.assumeYes)
      await requireConsent(options.confirm, question, 'The rotation', '--yes');
    for (let rotation = first; ;) {
      // Each step is a run of its own, since the one before may have changed this host's credentials.
      const taken = await runCommand(run, Infinity, (own) => takeNext(own, rotation));
      if (taken.aftermath) return taken.aftermath;
      ({ rotation } = taken);
      run.result.timings[rotation.step] = (run.result.timings[rotation.step] ?? 0) + taken.timings.total!;
      recordChanges(run, [{ action: rotation.step, target: key }]);
    }
  }
  async function takeNext(own: Run, last: Rotation): Promise<{ rotation: Rotation; aftermath?: Aftermath }> {
    const { rotation, plan } = await withPlanner(own, config, kubeconfig, async (planner, state) => {
      const found = await findRotation(planner, state, spec, last);
      const isOver = found.isDone && state.previous?.phase !== 'running';
      return { rotation: found, plan: isOver ? undefined : await planStep(planner, state, spec, found) };
    });
    if (!plan) return { rotation, aftermath: await finishRotation(own, rotation, kubeconfig) };
    run.reporter.step(describeStep(rotation));
    await carryOut(own, plan, options, (coordinator) =>
      rotation.isDone ? Promise.resolve() : takeStepEverywhere(coordinator, rotation, supplied),
    );
    return { rotation };
  }
  const [aftermath = {}] = await perform(run, commandMode(config, 'rotate'), [
    { action: 'rotate', target: key, steps, perform: takeAll },
  ]);
  return aftermath;
}
