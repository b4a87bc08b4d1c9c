import type { Command } from 'commander';
import { INIT_OPTIONS } from '../../config/cluster-options.ts';
import { TIMEOUT_OPTION } from '../../config/options.ts';
import type { Lifetime } from '../../commands/check-expiration.ts';
import { KUBECONFIG_OPTION, addExamples, addOptions, readConfig, setJob } from '../command.ts';
import { table, timeLeft } from '../format.ts';

const FOLDER_OPTIONS = INIT_OPTIONS.filter(({ flags }) => flags.startsWith('--cert-dir'));
const RENEW_OPTIONS = [...FOLDER_OPTIONS, TIMEOUT_OPTION];
const CONFIG_OPTION = ['--config <file>', 'a file with the ClusterConfiguration'] as const;

export function addCerts(program: Command): void {
  const group = program.command('certs').description("check and renew this node's certificates");
  addExamples(group, 'nodeboot certs check-expiration', 'nodeboot certs renew all');

  const check = group
    .command('check-expiration')
    .description('list when each certificate expires')
    .option(...CONFIG_OPTION);
  setJob(addOptions(check, FOLDER_OPTIONS), async () => {
    const { checkExpiration } = await import('../../commands/check-expiration.ts');
    return {
      run: async (context) =>
        checkExpiration(await readConfig(context, check, 'init', FOLDER_OPTIONS, { namedOnly: true }), context),
      text: ({ certificates, authorities }) =>
        `${lifetimes('CERTIFICATE', certificates)}\n${lifetimes('CERTIFICATE AUTHORITY', authorities)}`,
    };
  });
  addExamples(check, 'nodeboot certs check-expiration');

  const renew = group
    .command('renew')
    .description('renew certificates, and restart what uses them')
    .argument('<name...>', 'all, or names that check-expiration lists')
    .option(...CONFIG_OPTION)
    .option(...KUBECONFIG_OPTION)
    .option('--no-restart', 'only write the files');
  setJob(addOptions(renew, RENEW_OPTIONS), async () => {
    const { renewCertificates } = await import('../../commands/renew.ts');
    return {
      run: async (context) =>
        renewCertificates(
          renew.args,
          await readConfig(context, renew, 'init', RENEW_OPTIONS, { namedOnly: true }),
          context,
          renew.opts(),
        ),
      text: ({ renewed }) => `Renewed: ${renewed.join(', ') || 'nothing'}\n`,
    };
  });
  addExamples(renew, 'nodeboot certs renew all', 'nodeboot certs renew apiserver admin.conf');

  const key = group.command('certificate-key').description('print a random key for --certificate-key');
  setJob(key, () => ({
    run: async () => ({ certificateKey: (await import('../../commands/tokens.ts')).generateCertificateKey() }),
    text: ({ certificateKey }) => `${certificateKey}\n`,
  }));
  addExamples(key, 'nodeboot certs certificate-key');
}

function lifetimes(title: string, items: Lifetime[]): string {
  const hasIssuers = title === 'CERTIFICATE';
  const rows = items.map(({ name, expiresAt, authority = 'self-signed', externallyManaged }) => [
    name,
    expiresAt,
    timeLeft(expiresAt),
    ...(hasIssuers ? [authority] : []),
    externallyManaged ? 'yes' : 'no',
  ]);
  return table(
    [
      [title, 'EXPIRES', 'RESIDUAL TIME', ...(hasIssuers ? ['CERTIFICATE AUTHORITY'] : []), 'EXTERNALLY MANAGED'],
      ...rows,
    ],
    '',
  );
}
