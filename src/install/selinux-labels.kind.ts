// SELinux's policy knows the kubelet, containerd and runc by their paths below /usr, where nodeboot puts only links.
import type { Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { lastErrorLine } from '../host/exec.ts';
import { NodebootError } from '../support/errors.ts';
import type { Release } from './software.ts';
import { folderOf, linkFoldersOf, usualProgramsOf } from './store.ts';

/** The stored programs of these releases have the labels that the policy gives their links' usual paths. */
export interface SelinuxLabels extends Resource {
  releases: Release[];
}

export const kind: Kind<SelinuxLabels> = {
  scope: 'host',
  async compare({ releases }, view) {
    // The CNI plugins are stored inside their usual folder.
    const programs = releases.flatMap((release) =>
      release.name === 'cni' ? [] : usualProgramsOf(release.name).map((program) => ({ release, program })),
    );
    const changes = programs.map(async ({ release, program }) => {
      const target = `${folderOf(release)}/${program}`;
      const label = await run(view, 'matchpathcon', '-n', '-m', 'file', `${linkFoldersOf(release.name)[0]}/${program}`);
      const { stdout: present } = await view.host.exec.run('stat', ['--format=%C', target]);
      return typeOf(present) === typeOf(label) ? [] : [{ action: 'label', target, note: typeOf(label) }];
    });
    return (await Promise.all(changes)).flat();
  },
  async apply(_, changes, step) {
    for (const { target, note } of changes) await run(step, 'chcon', `--type=${note}`, target);
  },
};

const typeOf = (label: string): string | undefined => label.split(':')[2];

async function run({ host }: Run, program: string, ...args: string[]): Promise<string> {
  const result = await host.exec.run(program, args);
  if (result.exitCode === 0) return result.stdout;
  const message = `Cannot give the programs their SELinux labels: ${lastErrorLine(result)}`;
  throw new NodebootError('INSTALL_BLOCKED', message, 'Install libselinux-utils (selinux-utils on Debian).');
}
