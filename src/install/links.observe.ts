import type { DesiredFile } from '../engine/files.ts';
import type { Run } from '../engine/run.ts';
import { type Obstacle, obstacleAt, refuseObstacles } from './installed.observe.ts';
import { type Release, describeRelease } from './software.ts';
import { findLinkFolder, readOwnLinks, readStored } from './store.observe.ts';
import * as store from './store.ts';

/** The links to these releases. Of one that has yet to be downloaded, only the usual programs are known. */
export async function observeLinks(run: Run, releases: Release[]): Promise<DesiredFile[]> {
  const { target } = run.host;
  const links: DesiredFile[] = [];
  const obstacles: Obstacle[] = [];
  for (const release of releases) {
    const { name } = release;
    const own = (await readOwnLinks(target, name)).map(({ path }) => path);
    const stored = await readStored(target, release);
    const programs = stored.hasAllPrograms ? stored.programs : store.usualProgramsOf(name);
    const folder = await findLinkFolder(target, name);
    const pathOf = (program: string): string => `${folder}/${program}`;
    for (const program of programs) {
      const path = pathOf(program);
      const isTaken = !own.includes(path) && (await target.lstat(path));
      // Network plugins bring their own copies of some of these.
      if (isTaken && name === 'cni') continue;
      const foreign = isTaken ? path : stored.replaced.includes(program) && `${store.folderOf(release)}/${program}`;
      if (foreign) obstacles.push(await obstacleAt(run, foreign, `is in the way of ${describeRelease(release)}`));
      else links.push({ path, linkTo: await store.linkTargetOf(target, folder, release, program) });
    }
    const dropped = stored.hasAllPrograms ? own.filter((path) => !programs.map(pathOf).includes(path)) : [];
    links.push(...dropped.map((path) => ({ path, absent: true as const })));
  }
  refuseObstacles(obstacles);
  return links;
}
