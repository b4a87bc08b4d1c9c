import { type Command, Option } from 'commander';
import { addConfigOptions, addExamples, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, checksSection } from '../cli/format.ts';
import { IMAGE_OPTIONS } from '../config/cluster-options.ts';
import { NODE_OPTIONS, TIMEOUT_OPTION } from '../config/options.ts';
import type { Result } from '../engine/run.ts';
import { INSTALL_OPTIONS } from '../install/install.options.ts';
import type { BakeOptions } from './bake.ts';

// Only what steers the bake itself. A node's settings would be forgotten, so they belong in the image's config.
const OPTIONS = [...NODE_OPTIONS, ...IMAGE_OPTIONS, TIMEOUT_OPTION].filter(({ flags }) =>
  /^--(cri-socket|kubelet-version|kubernetes-version|image-repository|timeout) /.test(flags),
);

export function addBake(program: Command): void {
  const role = new Option('--role <role>', 'whose images to pull (default: worker)');
  const command = program
    .command('bake')
    .description('prepare a machine image: units, sysctls, modules, container images and the daemon')
    .addOption(role.choices(['worker', 'control-plane']))
    .addOption(new Option('--verify', 'check a finished image, and change nothing').conflicts('dryRun'))
    .option('--dry-run', 'show the changes, and write nothing')
    .option('--root <folder>', 'bake the tree below this folder, and read nothing else');
  addExamples(
    setJob(addConfigOptions(command, [...OPTIONS, ...INSTALL_OPTIONS]), bakeJob),
    'nodeboot bake',
    'nodeboot bake --install --kubernetes-version 1.34.3',
    'nodeboot bake --role control-plane --image-repository registry.example.com/k8s',
    'nodeboot bake --verify --root /mnt/image',
  );
}

function bakeJob(command: Command): Job<Result> {
  const { role, verify, dryRun } = command.opts<BakeOptions>();
  return {
    async run(context) {
      const config = await readConfig(context, command);
      const { bake } = await import('./bake.ts');
      const { ownCommand } = await import('../host/own-command.ts');
      return bake(config, context, { role, verify, dryRun, command: await ownCommand() });
    },
    text(result) {
      if (verify) return `${checksSection(result)}The image is ready.\n`;
      if (!dryRun) return changesSection('Changes', result.changes) || 'The image is baked already; nothing changed.\n';
      return `${result.diff}\nThis was a dry run: nothing was written.\n`;
    },
    textOnFailure: (result) => (verify ? checksSection(result) : ''),
  };
}
