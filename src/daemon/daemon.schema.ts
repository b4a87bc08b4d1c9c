import { recipientsSchema } from '../backup/age/keys.ts';
import {
  boolean,
  choice,
  duration,
  integer,
  lazyMapping,
  list,
  mapping,
  refine,
  text,
} from '../config/schemas/basics.ts';
import { readAbsolutePath, readAddress, readCidr, readPattern, refuseIf } from '../config/values.ts';
import { roleProblem } from '../kubelet/roles.ts';
import { parseDuration } from '../support/duration.ts';
import { quoted } from '../support/text.ts';

const interval = refine(duration, (given) => {
  const seconds = (parseDuration(given) ?? 0) / 1000;
  refuseIf(seconds < 1 || seconds > 7 * 86_400 ? `expected 1s to 168h; found ${given}` : undefined);
  return given;
});

export const rolesSchema = list(text((role) => (refuseIf(roleProblem(role)), role)));

function readShare(given: string): string {
  const isValid = /^([1-9]\d{0,3}|([1-4]?[1-9]|[1-5]0)%)$/.test(given);
  refuseIf(isValid ? undefined : `expected a number from 1, or 1% to 50%; found ${quoted(given)}`);
  return given;
}

// A word may have several lines, as a script for `sh -c` does.
const command = refine(list(text((word) => word)), (words) => {
  refuseIf(words.some((word) => word.includes('\0')) ? 'expected no zero byte' : undefined);
  const isProgram = /^(\/.+|[^\s/]+)$/.test(words[0] ?? '');
  refuseIf(
    isProgram ? undefined : "expected a program's name or absolute path, and then each argument as an item of its own",
  );
  return words;
});

export const daemonSchema = lazyMapping(() => ({
  drift: choice('repair', 'report'),
  interval,
  metricsPort: integer(0, 65_535),
  metricsAddress: text(readAddress),
  renewCertificates: boolean,
  defragment: boolean,
  rollouts: boolean,
  backup: refine(
    mapping({
      folder: text(readAbsolutePath),
      interval,
      keep: integer(1, 10_000),
      encryptTo: recipientsSchema,
      command,
      timeout: interval,
    }),
    (given) => {
      refuseIf((given.folder ?? given.command) ? undefined : 'expected a folder or a command');
      return given;
    },
  ),
  approveServingCertificates: refine(
    mapping({
      dnsNamePattern: text(readPattern),
      ipPrefixes: list(text(readCidr)),
      maxDnsNames: integer(0, 100),
      skipDnsLookup: boolean,
    }),
    (given) => {
      refuseIf(given.dnsNamePattern && given.ipPrefixes?.length ? undefined : 'expected dnsNamePattern and ipPrefixes');
      return given;
    },
  ),
  approveJoins: refine(mapping({ namePattern: text(readPattern) }), (given) => {
    refuseIf(given.namePattern ? undefined : 'expected a namePattern');
    return given;
  }),
  replaceControlPlanes: boolean,
  nodeRoles: rolesSchema,
  deleteDeadNodes: refine(mapping({ after: interval, maxAtOnce: text(readShare) }), (given) => {
    refuseIf(given.after ? undefined : 'expected after, a time such as 15m');
    return given;
  }),
}));

/** No option describes these fields. Each is named by the end of its path. */
export const DAEMON_NOTES = {
  'daemon.drift': 'what the daemon does about drift (default: repair)',
  'daemon.interval': 'the time between reconciles, from 1s to 168h; each wait varies by up to a quarter (default: 10m)',
  'daemon.metricsPort': 'serve /healthz and /metrics on this port (default: none)',
  'daemon.metricsAddress': 'the address for that port (default: 127.0.0.1)',
  'daemon.renewCertificates': "renew a control plane's certificates when they are due (default: true)",
  'daemon.defragment': 'defragment etcd when much can be gained, and lift NOSPACE (default: true)',
  'daemon.rollouts': 'take part in rollouts (default: true)',
  'backup.folder': "where a control plane's daemon writes backups",
  'backup.interval': 'the time between them, up to 168h (default: 24h)',
  'backup.keep': 'how many of them it keeps in the folder (default: 7)',
  'daemon.backup.encryptTo': 'the age public keys that they are encrypted to',
  'daemon.backup.command':
    'a program and its arguments, which gets each backup on standard input, and its name as NODEBOOT_BACKUP_NAME',
  'daemon.backup.timeout': 'how long a backup may take, and how long the command may (default: 30m)',
  dnsNamePattern: "a regular expression that each DNS name in a kubelet's request must match as a whole",
  ipPrefixes: 'the CIDRs that its addresses must lie in',
  maxDnsNames: 'how many DNS names it may have (default: 1)',
  skipDnsLookup: 'do not check that its names resolve to its addresses (default: false)',
  'approveJoins.namePattern': "a regular expression that the name in a bootstrap token's request must match as a whole",
  'daemon.replaceControlPlanes':
    'keep the certificate key and the upload, and replace a dead member of etcd when joining (default: true with approveJoins)',
  'daemon.nodeRoles': 'the roles that a control plane gives to the nodes that ask with --node-role',
  'deleteDeadNodes.after': 'delete the Node of a worker that has been silent for this long, up to 168h',
  'deleteDeadNodes.maxAtOnce':
    'delete none while more workers than this number or share are silent; at least 1 (default: 10%)',
};
