import { packageOf } from './installed.observe.ts';
import { releaseOfLink } from './store.ts';
import type { Run } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';

/** A file that nodeboot did not put there, and so may not replace. */
export interface Obstacle {
  message: string;
  hint: string;
}

export async function obstacleAt({ host }: Run, found: string, problem: string): Promise<Obstacle> {
  // What was written through one of nodeboot's links is in the store.
  const path = (releaseOfLink(await host.target.readLink(found)) && (await host.target.realPath(found))) || found;
  const name = await packageOf(host, path);
  return name
    ? { message: `${path}, of the package ${name}, ${problem}`, hint: `Upgrade or remove the package ${name}.` }
    : {
        message: `${path}, which nodeboot did not install, ${problem}`,
        hint: `Move ${path} away, or replace it yourself.`,
      };
}

export function refuseObstacles(obstacles: Obstacle[]): void {
  if (obstacles.length === 0) return;
  const hints = [...new Set(obstacles.map(({ hint }) => hint)), 'Nothing was changed.'];
  throw new NodebootError('INSTALL_BLOCKED', obstacles.map(({ message }) => message).join('\n'), hints.join('\n'));
}
