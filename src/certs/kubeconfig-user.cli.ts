import type { Command } from 'commander';
import { addConfigOptions, addExamples, commaList, readConfig, setJob } from '../cli/command.ts';
import type { UserOptions } from './kubeconfig-user.ts';

export function addKubeconfigUser(program: Command): void {
  const group = program.command('kubeconfig').description('make kubeconfigs');
  const example = 'nodeboot kubeconfig user --client-name alice --org developers --validity-period 24h > alice.conf';
  const user = addExamples(group, example)
    .command('user')
    .description("print a kubeconfig for another user, signed by this control plane's CA")
    .requiredOption('--client-name <name>', "the user's name")
    .option('--org <groups>', "the user's groups; repeatable", commaList)
    .option('--token <token>', 'use this token in place of a certificate')
    .option('--validity-period <duration>', 'how long the certificate lasts (default: 8760h)');
  addConfigOptions(user, [], { namedOnly: "a file with the cluster's endpoint and certificatesDir" });
  setJob(addExamples(user, example), async () => {
    const { userKubeconfig } = await import('./kubeconfig-user.ts');
    return {
      run: async (context) =>
        userKubeconfig(await readConfig(context, user, 'init'), context, user.opts<UserOptions>()),
      text: ({ kubeconfig }) => kubeconfig,
    };
  });
}
