// Every option that stands for a field of a config, for the reference and for naming a stored field by its option.
import { ADDON_OPTION } from '../addons/addons.options.ts';
import { BACKUP_OPTIONS, RESTORE_OPTIONS, VERIFY_OPTIONS } from '../backup/backup.options.ts';
import { API_SERVERS_OPTION, LOCAL_BALANCER_OPTION } from '../balancer/balancer.options.ts';
import { CA_OPTIONS, RENEW_OPTIONS } from '../certs/certs.options.ts';
import { CONTROL_PLANE_JOIN_OPTIONS, INIT_OPTIONS, PHASE_OPTIONS } from '../config/cluster-options.ts';
import type { Kind } from '../config/kinds.ts';
import { DISCOVERY_OPTIONS, ENDPOINT_ARGUMENT, NODE_OPTIONS, type OptionRule, RUN_OPTIONS } from '../config/options.ts';
import { HARDENED_OPTION } from '../control-plane/hardening.options.ts';
import { DEFRAG_OPTIONS } from '../etcd/etcd.options.ts';
import { FIRST_MACHINE_OPTIONS, USER_DATA_OPTIONS } from '../image/user-data.options.ts';
import { BUNDLE_OPTIONS, INSTALL_OPTIONS } from '../install/install.options.ts';
import { POD_NETWORK_OPTION } from '../network/network.options.ts';
import { REMOVE_OPTIONS, RESET_OPTIONS } from '../reset/reset.options.ts';
import { REBOOT_OPTIONS, RESTART_OPTIONS, ROLLOUT_OPTIONS, UNDO_OPTIONS } from '../rollout/rollout.options.ts';
import { ROTATE_OPTIONS } from '../rollout/rotation/rotate.options.ts';
import { STATUS_OPTIONS, SUPPORT_BUNDLE_OPTIONS } from '../status/status.options.ts';
import { ROLLBACK_OPTIONS, upgradeOptions } from '../upgrade/upgrade.options.ts';

const OF_NODES = [...NODE_OPTIONS, ...PHASE_OPTIONS, ...RUN_OPTIONS, ...INSTALL_OPTIONS];

/** Under the kind of the command's own document. */
const RULES: Partial<Record<Kind, OptionRule[]>> = {
  JoinConfiguration: [ENDPOINT_ARGUMENT, ...DISCOVERY_OPTIONS, ...CONTROL_PLANE_JOIN_OPTIONS, ...OF_NODES],
  InitConfiguration: [
    ...INIT_OPTIONS,
    LOCAL_BALANCER_OPTION,
    HARDENED_OPTION,
    API_SERVERS_OPTION,
    POD_NETWORK_OPTION,
    ADDON_OPTION,
    ...OF_NODES,
  ],
  ResetConfiguration: RESET_OPTIONS,
  UpgradeConfiguration: Object.values(upgradeOptions).flatMap((rules) => rules()),
  NodebootConfiguration: [
    BUNDLE_OPTIONS,
    ROLLOUT_OPTIONS,
    UNDO_OPTIONS,
    RESTART_OPTIONS,
    REBOOT_OPTIONS,
    ROTATE_OPTIONS,
    ROLLBACK_OPTIONS,
    RENEW_OPTIONS,
    CA_OPTIONS,
    USER_DATA_OPTIONS,
    FIRST_MACHINE_OPTIONS,
    BACKUP_OPTIONS,
    VERIFY_OPTIONS,
    RESTORE_OPTIONS,
    DEFRAG_OPTIONS,
    REMOVE_OPTIONS,
    STATUS_OPTIONS,
    SUPPORT_BUNDLE_OPTIONS,
  ].flat(),
};

/** The option or argument that sets the field at a dotted path, and no other field. */
export const optionOfField = (kind: string, path: string): OptionRule | undefined =>
  Object.entries(RULES)
    .flatMap(([own, rules]) => rules.filter((rule) => (rule.kind ?? own) === kind))
    .find(({ field }) => field === path);
