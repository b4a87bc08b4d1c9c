import * as z from 'zod/mini';
import type { Config } from '../config/config.ts';
import { storedOptions } from '../config/print.ts';
import { changesInputs } from '../config/stored.ts';
import type { Run } from '../engine/run.ts';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { checksumOf } from '../support/checksum.ts';
import { NodebootError, allowCode } from '../support/errors.ts';
import { REJECTED_FILE } from '../support/paths.ts';
import { silentReporter } from '../support/reporter.ts';
import { maskSecrets } from '../support/secrets.ts';
import { readDaemonConfig } from './daemon-config.observe.ts';
import { readState } from './state.ts';

// rejected.json names the last config that was tried on the running kubelet and undone, so that no reboot tries it again.

const FORMAT: Format = {
  version: 1,
  schema: () => z.object({ version: z.literal(1), checksum: z.string(), cause: z.string() }),
  hint: 'Remove it, and reload the daemon.',
};

// Which checks and phases a config leaves out has no bearing on what it did to the kubelet.
const essential = (key: string, value: unknown): unknown =>
  /^(ignorePreflightErrors|skipPhases)$/.test(key) ? undefined : value;

const fingerprintOf = ({ documents }: Config): string =>
  checksumOf(JSON.stringify(storedOptions(documents), essential));

export function reject(files: Files, config: Config, { message }: Error): Promise<void> {
  const record = { version: 1, checksum: fingerprintOf(config), cause: maskSecrets(message) };
  return files.write(REJECTED_FILE, `${JSON.stringify(record, undefined, 2)}\n`, 0o600);
}

/** Throws if this is the config that was undone, and forgets that config once another has replaced it. */
export async function refuseIfRejected(files: Files, config: Config): Promise<void> {
  const record = await readStored<{ checksum: string; cause: string }>(files, REJECTED_FILE, FORMAT);
  if (record === undefined) return;
  if (record.checksum !== fingerprintOf(config)) return void (await files.remove(REJECTED_FILE));
  const message = `This config was tried and undone, and the node keeps the one before. ${record.cause}`;
  const hint = `Change the config. To try it again as it is, remove ${REJECTED_FILE} and reload the daemon.`;
  throw new NodebootError('CONFIG_REJECTED', message, hint);
}

/** After a rollback: the daemon would otherwise make the change again, from config files that still ask for it. */
export async function rejectConfigFiles({ host, reporter }: Run): Promise<void> {
  const state = await readState(host.target);
  if (!state) return;
  const wanted = await readDaemonConfig({ host, reporter: silentReporter }, state).catch(allowCode('CONFIG_INVALID'));
  if (!wanted || !changesInputs(wanted, state)) return;
  await reject(host.target, wanted, new Error("It was taken back with 'nodeboot rollback'."));
  reporter.warn(
    'The files in /etc/nodeboot still ask for that change. The daemon leaves it out until they are edited.',
    'SETTING_PENDING',
  );
}
