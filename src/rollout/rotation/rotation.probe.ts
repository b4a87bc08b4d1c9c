import { type Observation, type Probing, ask, warning } from '../../health/probe.ts';
import { adminClient } from '../../state/admin.ts';
import { findUnfinished } from './host-record.ts';
import { readRotation } from './record.ts';
import { describeStep } from './steps.ts';

/** Until its last pass, a key that has leaked still works. */
export async function probeRotation(probing: Probing): Promise<Observation[]> {
  if (!(await findUnfinished(probing.host.target))) return [];
  const { value: rotation } = await ask(
    probing,
    async ({ signal }) => readRotation(await adminClient(probing), signal),
    0.9,
  );
  if (!rotation) return [];
  return [
    warning(
      `A rotation is not finished. Its next step is ${describeStep(rotation)}`,
      `Unless it is at work, run 'nodeboot rotate ${rotation.what}'.`,
    ),
  ];
}
