import type { Config } from '../../config/config.ts';
import { lastingInputs } from '../../config/print.ts';
import type { Files } from '../../host/files.ts';
import { digString, parseJson } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { STATE_FOLDER } from '../../support/paths.ts';
import { maskSecrets } from '../../support/secrets.ts';
import { checksumOf } from '../state.ts';

/** Names the last config that was tried on the running kubelet and undone, so that no reboot tries it again. */
const REJECTED_FILE = `${STATE_FOLDER}/rejected.json`;

const fingerprintOf = ({ documents }: Config): string => checksumOf(JSON.stringify(lastingInputs(documents)));

export const reject = (files: Files, config: Config, { message }: Error): Promise<void> =>
  files.write(
    REJECTED_FILE,
    `${JSON.stringify({ version: 1, checksum: fingerprintOf(config), cause: maskSecrets(message) }, undefined, 2)}\n`,
    0o600,
  );

/** Throws if this is the config that was undone, and forgets that config once another stands in its place. */
export async function refuseIfRejected(files: Files, config: Config): Promise<void> {
  const record = parseJson((await files.read(REJECTED_FILE)) ?? '');
  if (record === undefined) return;
  if (digString(record, 'checksum') !== fingerprintOf(config)) return void (await files.remove(REJECTED_FILE));
  throw new NodebootError(
    'CONFIG_REJECTED',
    `This config was tried and undone, and the node keeps the one before. ${digString(record, 'cause')}`,
    `Change the config. To try it again as it is, remove ${REJECTED_FILE} and reload the daemon.`,
  );
}
