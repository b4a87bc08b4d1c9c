export { createContext, type ContextOptions } from './cli/context.ts';
export { parseConfig, type Config } from './config/config.ts';
export { EXIT_CODES, type ErrorCode } from './support/error-codes.ts';
export { NodebootError } from './support/errors.ts';

export { bake, type BakeOptions } from './image/bake.ts';
export { bundle, type BundleResult } from './install/bundle/bundle.ts';
export { check } from './join/check.ts';
export { init, type InitOptions, type InitResult } from './init/init.ts';
export { install, type InstallResult } from './install/install.ts';
export { join, type JoinOptions } from './join/join.ts';
export { reset, type ResetOptions, type ResetResult } from './reset/reset.ts';
export { resultOfFailure, type Context, type Result } from './engine/run.ts';
export { rollback, type RollbackOptions, type RollbackResult } from './upgrade/rollback/rollback.ts';
export { upgradeDiff, upgradePlan, type UpgradePlan } from './upgrade/plan.ts';
export type { UpgradeResult } from './upgrade/session.ts';
export { upgradeApply, upgradeNode, type NodeUpgradeResult, type UpgradeOptions } from './upgrade/upgrade.ts';
export { rollout, rolloutReboot, rolloutRestart, rolloutUndo } from './rollout/rollout.ts';
export type { RolloutOptions } from './rollout/start.ts';
export {
  rolloutHistory,
  rolloutStatus,
  type HistoryResult,
  type RevisionInfo,
  type RolloutStatusOptions,
} from './rollout/status.ts';
export { rolloutAbort } from './rollout/abort.ts';
export { rotate, type RotateOptions, type RotateResult } from './rollout/rotation/rotate.ts';
export type { RolloutResult, RolloutSummary } from './rollout/result.ts';
export type { RolloutNode } from './rollout/progress.ts';
export { status, type Status, type StatusOptions } from './status/status.ts';
export { clusterStatus, type ClusterStatus, type ClusterStatusOptions } from './status/cluster/cluster-status.ts';
export type { NodeHealth } from './status/cluster/node-health.ts';
export type { Probe } from './health/diagnose.ts';
export type { ProbeName } from './registry/probes.ts';
export { backup, type BackupResult } from './backup/backup.ts';
export { backupVerify, type BackupVerifyResult } from './backup/verify.ts';
export { restore, type RestoreOptions, type RestoreResult } from './backup/restore/restore.ts';
export { etcdDefrag } from './etcd/defrag.ts';
export { etcdStatus, type EtcdMemberStatus, type EtcdResult } from './etcd/status.ts';
export { remove, type RemoveOptions } from './reset/remove.ts';
export { supportBundle, type SupportBundleResult } from './status/support-bundle/support-bundle.ts';

export type { Flag } from './kubelet/flag.ts';
export { buildKubeletFlags, type KubeletFlagInputs } from './kubelet/flags.render.ts';

export type { Api, Connect } from './kube/api.ts';
export { CriError, type Cri } from './host/cri/cri.ts';
export type { Exec } from './host/exec.ts';
export type { Files } from './host/files.ts';
export type { Host } from './host/host.ts';
export type { InitSystem } from './host/init-system.ts';
export type { SystemInfo } from './host/system.ts';
export type { Warning, WarningCode } from './support/warning-codes.ts';
export type { Reporter } from './support/reporter.ts';
