import type { Command } from 'commander';
import { addConfigOptions, addExamples, readConfig, setJob } from '../../cli/command.ts';
import type { Job } from '../../cli/execute.ts';
import { section } from '../../cli/format.ts';
import { BUNDLE_OPTIONS } from '../install.options.ts';
import type { BundleResult } from './bundle.ts';

export function addBundle(program: Command): void {
  const command = program
    .command('bundle')
    .description('put all that a node needs, images too, into one archive for hosts with no network');
  addConfigOptions(command, BUNDLE_OPTIONS, { namedOnly: "the cluster's config file, or - for standard input" });
  addExamples(
    setJob(command.option('--dry-run', 'list what it would hold, and download nothing'), bundleJob),
    'nodeboot bundle --kubernetes-version 1.34.3 --out kubernetes-1.34.3.tar',
    'nodeboot bundle --config cluster.yaml --arch arm64 --image ghcr.io/flannel-io/flannel:v0.27.4 --out edge.tar',
  );
}

function bundleJob(command: Command): Job<BundleResult> {
  const { dryRun } = command.opts<{ dryRun?: boolean }>();
  return {
    async run(context) {
      const config = await readConfig(context, command, 'init');
      return (await import('./bundle.ts')).bundle(config, context, { dryRun });
    },
    text: ({ software, images, arch, out, sha256 }) =>
      section(
        `Software for ${arch}`,
        software.map(({ name, version }) => [name, version]),
      ) +
      section('Images', images) +
      (sha256
        ? `The bundle is ${out}. Give it to a node with:\n  --bundle FILE --bundle-sha256 ${sha256}\n`
        : '\nThis was a dry run: nothing was written.\n'),
  };
}
