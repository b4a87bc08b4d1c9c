import type { Command } from 'commander';
import { addConfigOptions, addExamples, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, dryRunText, section } from '../cli/format.ts';
import { INSTALL_COMMAND_OPTIONS } from './install.options.ts';
import type { InstallResult } from './install.ts';

export function addInstall(program: Command): void {
  const command = program
    .command('install')
    .description('install the kubelet, kubectl, containerd, runc and the CNI plugins, and keep those that fit');
  addConfigOptions(command, INSTALL_COMMAND_OPTIONS)
    .option('--dry-run', 'show the downloads and the changes, and make none')
    .option('--root <folder>', 'install below this folder, and start nothing');
  addExamples(
    setJob(command, installJob),
    'nodeboot install --kubernetes-version 1.34.3',
    'nodeboot install --kubernetes-version 1.34.3 --mirror https://mirror.example/files',
    'nodeboot install --bundle kubernetes-1.34.3.tar',
  );
}

function installJob(command: Command): Job<InstallResult> {
  const { dryRun } = command.opts<{ dryRun?: boolean }>();
  return {
    async run(context) {
      const config = await readConfig(context, command);
      return (await import('./install.ts')).install(config, context, { dryRun });
    },
    text(result) {
      if (dryRun) return dryRunText(result);
      const rows = result.software.map(({ name, version = 'unknown', path, installedByNodeboot }) => [
        name,
        version,
        `${path}${installedByNodeboot ? '' : ' (was there already)'}`,
      ]);
      return (changesSection('Changes', result.changes) || 'Nothing changed.\n') + section('This host has', rows);
    },
  };
}
