import type { Command } from 'commander';
import {
  OBJECT_FORMATS,
  addConfigOptions,
  addExamples,
  addIgnored,
  addKubeconfig,
  readConfig,
  setJob,
} from '../cli/command.ts';
import { changesSection, table, timeLeft } from '../cli/format.ts';
import { TOKEN_OPTIONS } from '../config/cluster-options.ts';
import { NodebootError } from '../support/errors.ts';
import type { CreatedTokens, TokenOptions } from './token.ts';

const workflow = (): Promise<typeof import('./token.ts')> => import('./token.ts');

export function addToken(program: Command): void {
  const withShared = (command: Command): Command => addKubeconfig(command).option('--dry-run', 'change nothing');
  const group = program.command('token').description('manage the tokens with which nodes join');
  addExamples(group, 'nodeboot token create --print-join-command', 'nodeboot token list');

  const generate = group.command('generate').description('print a random token, without telling any cluster of it');
  setJob(addIgnored(generate, '--kubeconfig <file>', '--dry-run'), () => ({
    run: async () => ({ token: (await workflow()).generateToken() }),
    text: ({ token }) => `${token}\n`,
  }));
  addExamples(generate, 'nodeboot token generate > /run/token');

  addCreate(withShared(group.command('create').description('create a token in the cluster')));

  const list = withShared(group.command('list').description("list the cluster's tokens"));
  setJob(
    list,
    () => ({
      run: async (context) => (await workflow()).showTokens(context, list.opts()),
      text: ({ tokens }) => (tokens.length > 0 ? table([COLUMNS, ...tokens.map(rowOf)], '') : ''),
    }),
    OBJECT_FORMATS,
  );
  addExamples(list, 'nodeboot token list -o json');

  const remove = withShared(group.command('delete').description('delete tokens'));
  setJob(remove.argument('<token...>', 'a token, or its ID'), () => ({
    run: async (context) => (await workflow()).deleteTokens(remove.args, context, remove.opts()),
    text: ({ changes }) => changesSection(remove.opts().dryRun ? 'This would' : 'Changes', changes),
  }));
  addExamples(remove, 'nodeboot token delete abcdef');
}

const COLUMNS = ['TOKEN', 'TTL', 'EXPIRES', 'USAGES', 'DESCRIPTION', 'EXTRA GROUPS'];

function rowOf({ token, expires, usages, description, groups }: CreatedTokens['tokens'][number]): string[] {
  const times = expires ? [timeLeft(expires), expires] : ['<forever>', '<never>'];
  const cells = [token, ...times, usages.join(), description?.replaceAll(/\p{Cc}/gu, ' '), groups.join()];
  return cells.map((cell) => cell || '<none>');
}

function addCreate(command: Command): void {
  addConfigOptions(command, TOKEN_OPTIONS, { namedOnly: 'a file whose InitConfiguration lists bootstrapTokens' })
    .argument('[token]', 'the token (default: a random one)')
    .option('--print-join-command', 'print the whole join command, and not just the token')
    .option('--certificate-key <key>', 'make that the command for a control plane');
  setJob(command, () => {
    const options = command.opts<TokenOptions & { printJoinCommand?: boolean; certificateKey?: string }>();
    return {
      async run(context) {
        if (options.certificateKey && !options.printJoinCommand) {
          throw new NodebootError('USAGE', '--certificate-key is for the join command', 'Add --print-join-command.');
        }
        const config = await readConfig(context, command, 'init');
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
