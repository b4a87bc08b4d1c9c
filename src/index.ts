export { createContext, type ContextOptions } from './cli/context.ts';
export { parseConfig, type Config } from './config/config.ts';
export { EXIT_CODES, NodebootError, type ErrorCode } from './support/errors.ts';

export { bake, type BakeOptions } from './commands/bake/bake.ts';
export { bundle, type BundleResult } from './commands/bundle.ts';
export { check } from './commands/check.ts';
export { init, type InitOptions, type InitResult } from './commands/init.ts';
export { install, type InstallResult } from './commands/install/install.ts';
export { join, type JoinOptions } from './commands/join.ts';
export { reset, type ResetOptions, type ResetResult } from './commands/reset.ts';
export { resultOfFailure, type Context, type Result } from './run/run.ts';
export { rollback, type RollbackOptions, type RollbackResult } from './commands/rollback.ts';
export { upgradeDiff } from './commands/upgrade/diff.ts';
export { upgradePlan, type UpgradePlan } from './commands/upgrade/plan.ts';
export type { UpgradeResult } from './commands/upgrade/session.ts';
export { upgradeApply, upgradeNode, type NodeUpgradeResult, type UpgradeOptions } from './commands/upgrade/upgrade.ts';
export { status, type Status, type StatusOptions } from './commands/status/status.ts';
export type { Probe, ProbeName } from './health/probe.ts';
export { backup, type BackupResult } from './commands/backup.ts';
export { restore, type RestoreOptions, type RestoreResult } from './commands/restore.ts';
export { remove, type RemoveOptions } from './commands/remove.ts';
export { supportBundle, type SupportBundleResult } from './commands/support-bundle/support-bundle.ts';

export type { Flag } from './kubelet/flag.ts';
export { buildKubeletFlags, type KubeletFlagInputs } from './kubelet/flags.ts';

export type { Api, Connect } from './cluster/api.ts';
export { CriError, type Cri } from './host/cri/cri.ts';
export type { Exec } from './host/exec.ts';
export type { Files } from './host/files.ts';
export type { Host } from './host/host.ts';
export type { InitSystem } from './host/init-system.ts';
export type { SystemInfo } from './host/system.ts';
export type { Reporter } from './support/reporter.ts';
