import type { Command } from 'commander';
import { addConfigOptions, addExamples, readConfig, setJob } from '../cli/command.ts';
import { type OptionRule, longNameOf } from '../config/options.ts';
import { INIT_COMMAND_OPTIONS } from '../init/init.cli.ts';
import { JOIN_OPTIONS } from '../join/join.cli.ts';
import type { Download } from './cloud-config.render.ts';
import { FIRST_MACHINE_OPTIONS, USER_DATA_OPTIONS } from './user-data.options.ts';

export function addUserData(program: Command): void {
  const group = program.command('user-data').description('print a cloud-config that makes a new machine a node');
  addExamples(group, 'nodeboot user-data join --config node.yaml > user-data');
  const join = group.command('join').description("for a machine that joins a cluster; it takes join's options");
  addExamples(
    define(join, 'join', [...JOIN_OPTIONS, ...USER_DATA_OPTIONS]),
    'nodeboot user-data join 10.0.0.1:6443 --token-file token --discovery-token-ca-cert-hash sha256:HEX > user-data',
  );
  const init = group.command('init').description("for the first control plane of a cluster; it takes init's options");
  addExamples(
    define(init, 'init', [...INIT_COMMAND_OPTIONS, ...USER_DATA_OPTIONS, ...FIRST_MACHINE_OPTIONS]),
    'nodeboot user-data init --ca pki --pod-network builtin --token-file token > user-data',
  );
}

function define(command: Command, kind: 'join' | 'init', all: OptionRule[]): Command {
  const rules = all
    .filter(({ flags }) => flags !== '--dry-run')
    // A bundle's path is one on the new machine, so it is not completed from the working folder here.
    .map((rule) => (longNameOf(rule.flags) === '--bundle' ? { ...rule, convert: undefined } : rule));
  addConfigOptions(command, rules, { namedOnly: 'a config file, or - for standard input' })
    .option(
      '--download <url>',
      'for an image without nodeboot: where the machine gets the .deb, the .rpm or the executable',
    )
    .option('--download-sha256 <hex>', "that file's checksum");
  return setJob(command, () => ({
    async run(context) {
      const config = await readConfig(context, command, kind);
      return (await import('./user-data.ts')).userData(config, context, command.opts<Download>());
    },
    text: ({ userData }) => userData,
  }));
}
