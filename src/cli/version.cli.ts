import type { Command } from 'commander';
import { endOfLifeWarning, nodeRelease } from '../support/node-releases.ts';
import { setJob } from './command.ts';
import { invocationOf } from './invocation.ts';
import manifest from 'nodeboot/package.json' with { type: 'json' };

export function addVersion(program: Command): void {
  const command = program.command('version').description('print the versions of nodeboot and of its Node.js');
  setJob(
    command,
    () => ({
      async run(context) {
        if (invocationOf(command).asKubeadm) {
          return { version: await (await import('./kubernetes-version.ts')).kubernetesVersion(context) };
        }
        const nodejs = nodeRelease(process.versions.node, Date.now());
        // Scripts take all of stdout for nodeboot's version.
        if (command.opts().output === 'text') context.reporter.step(`Node.js ${nodejs.version}`);
        if (nodejs.pastEndOfLife) context.reporter.warn(endOfLifeWarning(nodejs), 'UNSUPPORTED_VERSION');
        return { version: manifest.version, nodejs };
      },
      text: ({ version }) => `${version}\n`,
    }),
    ['text', 'json', 'yaml', 'short'],
  );
}
