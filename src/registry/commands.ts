// The commands, in the order of the help.
import type { Command } from 'commander';
import { addBackup } from '../backup/backup.cli.ts';
import { addRestore } from '../backup/restore/restore.cli.ts';
import { addBalancer } from '../balancer/balancer.cli.ts';
import { addCerts } from '../certs/certs.cli.ts';
import { addKubeconfigUser } from '../certs/kubeconfig-user.cli.ts';
import { addVersion } from '../cli/version.cli.ts';
import { addToken } from '../cluster/token.cli.ts';
import { addConfig } from '../config-tools/config.cli.ts';
import { addDaemon } from '../daemon/daemon.cli.ts';
import { addEtcd } from '../etcd/etcd.cli.ts';
import { addHollow } from '../hollow/hollow.cli.ts';
import { addBake } from '../image/bake.cli.ts';
import { addUserData } from '../image/user-data.cli.ts';
import { addInit } from '../init/init.cli.ts';
import { addBundle } from '../install/bundle/bundle.cli.ts';
import { addInstall } from '../install/install.cli.ts';
import { addCheck } from '../join/check.cli.ts';
import { addJoin } from '../join/join.cli.ts';
import { addRemove } from '../reset/remove.cli.ts';
import { addReset } from '../reset/reset.cli.ts';
import { addRollout } from '../rollout/rollout.cli.ts';
import { addRotate } from '../rollout/rotation/rotate.cli.ts';
import { addStatus } from '../status/status.cli.ts';
import { addSupportBundle } from '../status/support-bundle/support-bundle.cli.ts';
import { addRollback } from '../upgrade/rollback/rollback.cli.ts';
import { addUpgrade } from '../upgrade/upgrade.cli.ts';

export const COMMANDS = new Map<string, (program: Command) => unknown>([
  ['init', addInit],
  ['join', addJoin],
  ['check', addCheck],
  ['status', addStatus],
  ['upgrade', addUpgrade],
  ['rollout', addRollout],
  ['rollback', addRollback],
  ['rotate', addRotate],
  ['backup', addBackup],
  ['restore', addRestore],
  ['etcd', addEtcd],
  ['remove', addRemove],
  ['reset', addReset],
  ['support-bundle', addSupportBundle],
  ['hollow', addHollow],
  ['token', addToken],
  ['certs', addCerts],
  ['kubeconfig', addKubeconfigUser],
  ['config', addConfig],
  ['install', addInstall],
  ['bundle', addBundle],
  ['bake', addBake],
  ['user-data', addUserData],
  ['daemon', addDaemon],
  ['balancer', addBalancer],
  ['version', addVersion],
]);
