import type { Command } from 'commander';
import manifest from '../../../package.json' with { type: 'json' };
import { setJob } from '../command.ts';
import { invocationOf } from '../invocation.ts';

export function addVersion(program: Command): void {
  const command = program.command('version').description("print nodeboot's version");
  setJob(
    command,
    () => ({
      async run(context) {
        if (!invocationOf(command).asKubeadm) return { version: manifest.version };
        return { version: await (await import('../../commands/version.ts')).kubernetesVersion(context) };
      },
      text: ({ version }) => `${version}\n`,
    }),
    ['text', 'json', 'yaml', 'short'],
  );
}
