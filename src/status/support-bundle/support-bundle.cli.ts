import type { Command } from 'commander';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, isDryRun, readConfig, setJob } from '../../cli/command.ts';
import type { Job } from '../../cli/execute.ts';
import { section } from '../../cli/format.ts';
import { SUPPORT_BUNDLE_OPTIONS } from '../status.options.ts';
import type { SupportBundleResult } from './support-bundle.ts';

export function addSupportBundle(program: Command): void {
  const command = program
    .command('support-bundle')
    .description("write this node's status, settings and logs into one file, with no secret")
    .argument('[file]', 'the .tar.gz to write');
  setJob(addConfigOptions(command, SUPPORT_BUNDLE_OPTIONS, NODEBOOT_CONFIG), supportBundleJob);
  addExamples(command, 'nodeboot support-bundle node.tar.gz', 'nodeboot support-bundle node.tar.gz --dry-run');
}

const supportBundleJob = (command: Command): Job<SupportBundleResult> => ({
  async run(context) {
    const config = await readConfig(context, command, 'join');
    return (await import('./support-bundle.ts')).supportBundle(config, context);
  },
  text: ({ file, items, missing }) =>
    isDryRun(command)
      ? `${section(`${file} would hold`, items)}\nThis was a dry run: nothing was written.\n`
      : `${section('Left out', Object.entries(missing))}Wrote ${file}, with ${items.length} files. Secrets are hidden; names and addresses are not.\n`,
});
