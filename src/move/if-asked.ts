import type { Config } from '../config/config.ts';
import { mayMove } from '../config/mode.ts';
import type { Mode } from '../engine/mode.ts';
import type { Run } from '../engine/run.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';

/** Moves a control plane that has lost its address to the one that the config names. Says whether that is all of the command. */
export async function moveIfAsked(run: Run, config: Config, mode: Mode): Promise<boolean> {
  if (!mayMove(mode) || !(await run.host.target.stat(manifestPath('kube-apiserver')))) return false;
  return (await import('./move.ts')).moveControlPlane(run, config, mode);
}
