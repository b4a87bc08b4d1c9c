import type { DesiredFile } from '../../engine/files.ts';
import { type Release, describeRelease } from '../../install/software.ts';
import * as store from '../../install/store.ts';
import type { Run } from '../../run/run.ts';
import { type Obstacle, obstacleAt, refuseObstacles } from './obstacles.ts';

/** The links to these releases. Of one that has yet to be downloaded, only the usual programs are known. */
export async function observeLinks(run: Run, releases: Release[]): Promise<DesiredFile[]> {
  const { target } = run.host;
  const [links, obstacles]: [DesiredFile[], Obstacle[]] = [[], []];
  for (const release of releases) {
    const { name } = release;
    const own = (await store.readOwnLinks(target, name)).map(({ path }) => path);
    const isStored = await store.isStored(target, release);
    const programs = isStored ? await target.list(store.folderOf(release)) : store.usualProgramsOf(name);
    const pathOf = (program: string): string => `${store.linkFolderOf(name)}/${program}`;
    for (const program of programs) {
      const path = pathOf(program);
      if (own.includes(path) || !(await target.lstat(path)))
        links.push({ path, linkTo: await store.linkTargetOf(target, release, program) });
      // Network plugins bring their own copies of some of these.
      else if (name !== 'cni')
        obstacles.push(await obstacleAt(run, path, `is in the way of ${describeRelease(release)}`));
    }
    const dropped = isStored ? own.filter((path) => !programs.map(pathOf).includes(path)) : [];
    links.push(...dropped.map((path) => ({ path, absent: true as const })));
  }
  refuseObstacles(obstacles);
  return links;
}
