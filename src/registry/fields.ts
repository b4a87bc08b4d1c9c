// The fields that features add to the NodebootConfiguration.
import { ADDON_CONFIG_FIELDS } from '../addons/addons.schema.ts';
import { BACKUP_CONFIG_FIELDS } from '../backup/backup.schema.ts';
import { BALANCER_CONFIG_FIELDS } from '../balancer/balancer.schema.ts';
import { CERTS_CONFIG_FIELDS } from '../certs/certs.schema.ts';
import { HARDENING_CONFIG_FIELDS } from '../control-plane/hardening.schema.ts';
import { DAEMON_NOTES, daemonSchema, rolesSchema } from '../daemon/daemon.schema.ts';
import { ETCD_CONFIG_FIELDS } from '../etcd/etcd.schema.ts';
import { USER_DATA_CONFIG_FIELDS } from '../image/user-data.schema.ts';
import { INSTALL_CONFIG_FIELDS } from '../install/install.schema.ts';
import { NETWORK_CONFIG_FIELDS } from '../network/network.schema.ts';
import { RESET_CONFIG_FIELDS } from '../reset/reset.schema.ts';
import { ROLLOUT_CONFIG_FIELDS, ROLLOUT_NOTES } from '../rollout/rollout.schema.ts';
import { ROTATE_CONFIG_FIELDS } from '../rollout/rotation/rotate.schema.ts';
import { REGISTRIES_NOTES, registriesSchema } from '../runtime/registries/registries.schema.ts';
import { STATUS_CONFIG_FIELDS } from '../status/status.schema.ts';
import { UPGRADE_CONFIG_FIELDS } from '../upgrade/upgrade.schema.ts';

/** These describe the node, so state.json keeps them. */
export const STORED_FIELDS = { nodeRoles: rolesSchema, daemon: daemonSchema, registries: registriesSchema };

/** These concern one run of a command. */
export const COMMAND_FIELDS = {
  ...INSTALL_CONFIG_FIELDS,
  ...NETWORK_CONFIG_FIELDS,
  ...BALANCER_CONFIG_FIELDS,
  ...HARDENING_CONFIG_FIELDS,
  ...ADDON_CONFIG_FIELDS,
  ...USER_DATA_CONFIG_FIELDS,
  ...UPGRADE_CONFIG_FIELDS,
  ...ROLLOUT_CONFIG_FIELDS,
  ...ROTATE_CONFIG_FIELDS,
  ...CERTS_CONFIG_FIELDS,
  ...BACKUP_CONFIG_FIELDS,
  ...ETCD_CONFIG_FIELDS,
  ...RESET_CONFIG_FIELDS,
  ...STATUS_CONFIG_FIELDS,
};

/** The help for fields that have no option. */
export const FIELD_NOTES = { ...DAEMON_NOTES, ...ROLLOUT_NOTES, ...REGISTRIES_NOTES };
