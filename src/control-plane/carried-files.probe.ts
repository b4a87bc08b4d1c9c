import { type Observation, type Probing, warning } from '../health/probe.ts';
import { findEditedFiles, readCarriedFiles } from '../state/carried-files.ts';

/** Reports only a file that differs from the one that a rollout has carried here. */
export async function probeCarriedFiles({ host: { target } }: Probing): Promise<Observation[]> {
  const edited = await findEditedFiles(target, await readCarriedFiles(target));
  return edited.map((path) =>
    warning(
      `${path} is not the file that the cluster has`,
      `To give all control planes this one: nodeboot rollout --file ${path}:${path}`,
    ),
  );
}
