import type { Command } from 'commander';
import {
  OBJECT_FORMATS,
  addConfigOptions,
  addExamples,
  addIgnored,
  addKubeconfig,
  addKubeconfigDir,
  isDryRun,
  readConfig,
  setJob,
} from '../cli/command.ts';
import { changesSection, table, timeLeft } from '../cli/format.ts';
import { INIT_OPTIONS } from '../config/cluster-options.ts';
import { requireArgument } from '../config/options.ts';
import { CA_OPTIONS, RENEW_OPTIONS } from './certs.options.ts';
import type { Lifetime } from './check-expiration.ts';

const FOLDER_OPTIONS = INIT_OPTIONS.filter(({ flags }) => flags.startsWith('--cert-dir'));
const CONFIG_FILE = { namedOnly: 'a file with the ClusterConfiguration' };

export function addCerts(program: Command): void {
  const group = program.command('certs').description("check and renew this node's certificates");
  addExamples(group, 'nodeboot certs check-expiration', 'nodeboot certs renew all');

  const check = group.command('check-expiration').description('list when each certificate expires');
  // The files on this host say all that the cluster could.
  addIgnored(check, '--kubeconfig <file>');
  setJob(
    addConfigOptions(check, FOLDER_OPTIONS, CONFIG_FILE),
    async () => {
      const { checkExpiration } = await import('./check-expiration.ts');
      return {
        run: async (context) => checkExpiration(await readConfig(context, check, 'init'), context),
        text: ({ certificates, authorities }) => `${lifetimes(certificates, true)}\n${lifetimes(authorities, false)}`,
      };
    },
    OBJECT_FORMATS,
  );
  addExamples(check, 'nodeboot certs check-expiration');

  const renew = group
    .command('renew')
    .description('renew certificates, and restart what uses them')
    .argument('[name...]', 'all, or names that check-expiration lists')
    .option('--no-restart', 'only write the files');
  setJob(addKubeconfig(addConfigOptions(renew, [...FOLDER_OPTIONS, ...RENEW_OPTIONS], CONFIG_FILE)), async () => {
    const { renewCertificates } = await import('./renew.ts');
    return {
      async run(context) {
        const config = await readConfig(context, renew, 'init');
        const { renew: own = {} } = config.documents.NodebootConfiguration ?? {};
        if (renew.args.length === 0 && !own.ifDue) requireArgument(undefined, 'certificate', 'certs renew all');
        return renewCertificates(renew.args.length > 0 ? renew.args : ['all'], config, context, renew.opts());
      },
      text: ({ renewed, changes, nextDueAt }) =>
        (isDryRun(renew) ? changesSection('This would', changes) : '') +
        `${isDryRun(renew) ? 'To renew' : 'Renewed'}: ${renewed.join(', ') || 'nothing'}\n` +
        (nextDueAt && !(isDryRun(renew) && renewed.length > 0) ? `The next renewal is due at ${nextDueAt}.\n` : ''),
    };
  });
  addExamples(
    renew,
    'nodeboot certs renew all',
    'nodeboot certs renew apiserver admin.conf',
    'nodeboot certs renew --if-due',
  );

  const generate = addKubeconfigDir(group.command('generate-csr'))
    .description("make a control plane's keys, and the requests for an external CA to sign")
    .option('--dry-run', 'list the files, and write nothing');
  setJob(addConfigOptions(generate, FOLDER_OPTIONS, CONFIG_FILE), async () => {
    const { generateCsrs } = await import('./generate-csr.apply.ts');
    return {
      run: async (context) => generateCsrs(await readConfig(context, generate, 'init'), context, generate.opts()),
      text: ({ changes }) =>
        changesSection(generate.opts().dryRun ? 'This would' : 'Changes', changes) || 'Nothing changed.\n',
    };
  });
  addExamples(generate, 'nodeboot certs generate-csr --config cluster.yaml --cert-dir pki --kubeconfig-dir .');

  const ca = group.command('ca').description("make a cluster's CAs before any of its hosts exists, and print the pin");
  setJob(addConfigOptions(ca, CA_OPTIONS, CONFIG_FILE), async () => {
    const { makeCas } = await import('./make-cas.apply.ts');
    return {
      run: async (context) => makeCas(await readConfig(context, ca, 'init'), context),
      // Scripts read the pin.
      text: ({ changes, caCertHash }) => (isDryRun(ca) && changesSection('This would', changes)) || `${caCertHash}\n`,
    };
  });
  addExamples(ca, 'nodeboot certs ca --out pki');

  const key = group.command('certificate-key').description('print a random key for --certificate-key');
  setJob(key, () => ({
    run: async () => ({ certificateKey: (await import('../cluster/token.ts')).generateCertificateKey() }),
    text: ({ certificateKey }) => `${certificateKey}\n`,
  }));
  addExamples(key, 'nodeboot certs certificate-key');
}

function lifetimes(items: Lifetime[], areLeaves: boolean): string {
  const titles = [areLeaves ? 'CERTIFICATE' : 'CERTIFICATE AUTHORITY', 'EXPIRES', 'RESIDUAL TIME'];
  const rows = items.map(({ name, expiresAt, authority = 'self-signed', externallyManaged }) => [
    ...[name, expiresAt, timeLeft(expiresAt), ...(areLeaves ? [authority] : [])],
    externallyManaged ? 'yes' : 'no',
  ]);
  return table([[...titles, ...(areLeaves ? ['CERTIFICATE AUTHORITY'] : []), 'EXTERNALLY MANAGED'], ...rows], '');
}
