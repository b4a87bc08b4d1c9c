import { NodebootError } from '../support/errors.ts';
import { type Exec, lastErrorLine } from './exec.ts';

export interface ServiceStatus {
  exists: boolean;
  /** Running, starting, or waiting to be restarted. */
  active: boolean;
  enabled: boolean;
  masked: boolean;
  /** The main process, while there is one. */
  pid: number | undefined;
  /** A start or stop has been asked for and is not done. */
  busy: boolean;
  /** Changes each time that the service is started. */
  runId: string;
  /** Its files have changed since the init system read them. */
  needsReload: boolean;
  /** How often the init system has started it again by itself, where that is known. */
  restarts?: number;
}

/** A Go program that crashes prints the cause first, and then thousands of lines for all its goroutines. */
export const LOG_LINES = 20_000;

export interface InitSystem {
  readonly kind: 'systemd' | 'openrc';
  status(service: string): Promise<ServiceStatus>;
  reload(): Promise<void>;
  enable(service: string): Promise<void>;
  disable(service: string): Promise<void>;
  /** Asks for a start or restart, and does not wait: under cloud-init that could be for ever. */
  restart(service: string): Promise<void>;
  stop(service: string): Promise<void>;
  /** Asks for a reboot of the host, and does not wait. */
  reboot(): Promise<void>;
  /** The last lines that the service logged, oldest first, without those of a process that a restart at `since` ended. */
  log(service: string, since: number): Promise<string[]>;
}

export async function runServiceCommand(
  exec: Exec,
  program: string,
  args: string[],
  hint: string,
  name = `${program} ${args.join(' ')}`,
): Promise<string> {
  const result = await exec.run(program, args, { timeoutMs: 120_000 });
  if (result.exitCode === 0) return result.stdout;
  throw new NodebootError('SERVICE_ERROR', `'${name}' failed: ${lastErrorLine(result)}`, hint);
}

export async function requireInitSystem(host: { initSystem(): Promise<InitSystem | undefined> }): Promise<InitSystem> {
  const initSystem = await host.initSystem();
  if (initSystem) return initSystem;
  throw new NodebootError('SERVICE_ERROR', 'Neither systemd nor OpenRC is running', 'Run this on the booted host.');
}
