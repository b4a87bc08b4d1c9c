// The lines that installers and scripts look for in kubeadm's output.
import type { Command } from 'commander';
import type { CreatedTokens } from '../../cluster/token.ts';
import type { Result } from '../../engine/run.ts';
import type { InitResult } from '../../init/init.ts';
import { ADMIN_KUBECONFIG } from '../../support/paths.ts';
import type { UpgradeResult } from '../../upgrade/session.ts';
import { table, timeLeft } from '../format.ts';
import { type ExpirationInfo, type Lifetimes, expirationInfo } from './output-types.ts';

type Text = (result: never, options: Record<string, unknown>) => string | undefined;

const lines = (...items: (string | false | undefined)[]): string =>
  items.map((item) => (item ? `${item}\n` : '')).join('');

const TEXTS: Record<string, Text> = {
  init: (result: InitResult) => result.caCertHash && secrets(result) + initSummary(result),
  'init phase': (result: InitResult) => (result.caCertHash ? secrets(result) + joinCommands(result) : undefined),
  join: (_, { configureOnly, root }) => (configureOnly || root ? undefined : '\nThis node has joined the cluster.\n'),
  'token create': ({ joinCommand }: CreatedTokens, { printJoinCommand, certificateKey }) =>
    printJoinCommand ? `${asKubeadm(joinCommand)}${certificateKey ? '' : ' '}\n` : undefined,
  'token delete': ({ changes }: Result) =>
    lines(...changes.map(({ target }) => `bootstrap token "${target.slice(-6)}" deleted`)),
  'upgrade apply': ({ to }: UpgradeResult) =>
    `[upgrade] SUCCESS! A control plane node of your cluster was upgraded to "${to}".\n`,
  'config validate': () => 'ok\n',
  'config images pull': ({ images }: { images: string[] }) =>
    lines(...images.map((image) => `[config/images] Pulled ${image}`)),
  'certs check-expiration': expirationTables,
};

/** Undefined where nodeboot's own text will do. */
export const textOf = (path: string, result: object, command: Command): string | undefined =>
  TEXTS[path]?.(result as never, command.opts());

const asKubeadm = (joinCommand: string): string => joinCommand.replace(/^nodeboot/, 'kubeadm');

const secrets = ({ certificateKey, token }: InitResult): string =>
  lines(
    certificateKey && `[upload-certs] Using certificate key:\n${certificateKey}`,
    token && `[bootstrap-token] Using token: ${token}`,
  );

const initSummary = (result: InitResult): string =>
  `\nYour Kubernetes control-plane has initialized successfully!\n\n  export KUBECONFIG=${ADMIN_KUBECONFIG}\n${joinCommands(result)}`;

/** Scripts take these by their place, as with `tail -2` or `grep -A2 'kubeadm join'`, so the line breaks are kubeadm's. */
function joinCommands({ joinCommand, controlPlaneJoinCommand }: InitResult): string {
  const broken = (command: string): string =>
    asKubeadm(command).replaceAll(/ (--discovery-token-ca-cert-hash|--control-plane) /g, ' \\\n\t$1 ');
  return lines(
    controlPlaneJoinCommand &&
      `\nTo add a control plane, within two hours and as root:\n\n  ${broken(controlPlaneJoinCommand)}`,
    joinCommand && `\nTo add a worker, as root:\n\n${broken(joinCommand)} `,
  );
}

function expirationTables(result: Lifetimes): string {
  const { certificates, certificateAuthorities } = expirationInfo(result);
  const row =
    (hasCa: boolean) =>
    ({ name, expirationDate: date, caName = '', externallyManaged }: ExpirationInfo): string[] =>
      date
        ? [name, longDate(date), timeLeft(date), ...(hasCa ? [caName] : []), externallyManaged ? 'yes' : 'no']
        : [`!MISSING! ${name}`];
  const times = ['EXPIRES', 'RESIDUAL TIME'];
  const managed = 'EXTERNALLY MANAGED';
  return [
    table([['CERTIFICATE', ...times, 'CERTIFICATE AUTHORITY', managed], ...certificates.map(row(true))], ''),
    table([['CERTIFICATE AUTHORITY', ...times, managed], ...certificateAuthorities.map(row(false))], ''),
  ].join('\n');
}

/** Such as `Dec 26, 2027 21:21 UTC`. */
const longDate = (date: string): string =>
  new Date(date).toUTCString().replace(/^\w+, (\d+) (\w+) (\d+) (\d+:\d+).*/, '$2 $1, $3 $4 UTC');
