// The fields that features add to the NodebootConfiguration.
import { BACKUP_FIELDS } from '../backup/backup.schema.ts';
import { CERTS_FIELDS } from '../certs/certs.schema.ts';
import { DAEMON_NOTES, daemonSchema } from '../daemon/daemon.schema.ts';
import { INSTALL_FIELDS } from '../install/install.schema.ts';
import { RESET_FIELDS } from '../reset/reset.schema.ts';
import { ROLLOUT_FIELDS } from '../rollout/rollout.schema.ts';
import { STATUS_FIELDS } from '../status/status.schema.ts';
import { UPGRADE_FIELDS } from '../upgrade/upgrade.schema.ts';

/** These describe the node, so state.json keeps them. */
export const STORED_FIELDS = { daemon: daemonSchema };

/** These concern one run of a command. */
export const COMMAND_FIELDS = {
  ...INSTALL_FIELDS,
  ...UPGRADE_FIELDS,
  ...ROLLOUT_FIELDS,
  ...CERTS_FIELDS,
  ...BACKUP_FIELDS,
  ...RESET_FIELDS,
  ...STATUS_FIELDS,
};

/** The help for fields that have no option. */
export const FIELD_NOTES = { ...DAEMON_NOTES };
