import type { Command } from 'commander';
import { TOKEN_OPTIONS } from '../../config/cluster-options.ts';
import { NodebootError } from '../../support/errors.ts';
import type { TokenOptions } from '../../commands/tokens.ts';
import { KUBECONFIG_OPTION, addExamples, addOptions, readConfig, setJob } from '../command.ts';
import { changesSection, table, timeLeft } from '../format.ts';

const workflow = (): Promise<typeof import('../../commands/tokens.ts')> => import('../../commands/tokens.ts');

export function addToken(program: Command): void {
  // kubeadm takes these two before the subcommand as well as after it.
  const withShared = (command: Command): Command =>
    command.option(...KUBECONFIG_OPTION).option('--dry-run', 'change nothing');
  const group = withShared(
    program.command('token').description('manage the tokens with which nodes join'),
  ).enablePositionalOptions();
  addExamples(group, 'nodeboot token create --print-join-command', 'nodeboot token list');

  const generate = group.command('generate').description('print a random token, without telling any cluster of it');
  setJob(generate, () => ({
    run: async () => ({ token: (await workflow()).generateToken() }),
    text: ({ token }) => `${token}\n`,
  }));
  addExamples(generate, 'nodeboot token generate > /run/token');

  addCreate(withShared(group.command('create').description('create a token in the cluster')));

  const list = withShared(group.command('list').description("list the cluster's tokens"));
  setJob(list, () => ({
    run: async (context) => (await workflow()).showTokens(context, list.optsWithGlobals()),
    text({ tokens }) {
      const rows = tokens.map(({ token, expires, usages, description, groups }) =>
        [
          token,
          expires ? timeLeft(expires) : '<forever>',
          expires ?? '<never>',
          usages.join(),
          description?.replaceAll(/\p{Cc}/gu, ' '),
          groups.join(),
        ].map((cell) => cell || '<none>'),
      );
      return rows.length > 0
        ? table([['TOKEN', 'TTL', 'EXPIRES', 'USAGES', 'DESCRIPTION', 'EXTRA GROUPS'], ...rows], '')
        : '';
    },
  }));
  addExamples(list, 'nodeboot token list -o json');

  const remove = withShared(
    group.command('delete').description('delete tokens').argument('<token...>', 'a token, or its ID'),
  );
  setJob(remove, () => ({
    run: async (context) => (await workflow()).deleteTokens(remove.args, context, remove.optsWithGlobals()),
    text: ({ changes }) => changesSection(remove.optsWithGlobals().dryRun ? 'This would' : 'Changes', changes),
  }));
  addExamples(remove, 'nodeboot token delete abcdef');
}

function addCreate(command: Command): void {
  addOptions(command.argument('[token]', 'the token (default: a random one)'), TOKEN_OPTIONS)
    .option('--config <file>', 'a file whose InitConfiguration lists bootstrapTokens')
    .option('--print-join-command', 'print the whole join command, and not just the token')
    .option('--certificate-key <key>', 'make that the command for a control plane');
  setJob(command, () => {
    const options = command.optsWithGlobals<TokenOptions & { printJoinCommand?: boolean; certificateKey?: string }>();
    return {
      async run(context) {
        if (options.certificateKey && !options.printJoinCommand) {
          throw new NodebootError('USAGE', '--certificate-key is for the join command', 'Add --print-join-command.');
        }
        const config = await readConfig(context, command, 'init', TOKEN_OPTIONS, { namedOnly: true });
        return (await workflow()).createTokens(config, context, { ...options, token: command.args[0] });
      },
      text: ({ tokens, joinCommand }) =>
        `${options.printJoinCommand ? joinCommand : tokens.map(({ token }) => token).join('\n')}\n`,
    };
  });
  addExamples(
    command,
    'nodeboot token create --print-join-command',
    'nodeboot token create --ttl 15m --description "pool web"',
  );
}
