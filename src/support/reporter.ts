import type { WarningCode } from './warning-codes.ts';

/** Where a run says what it is doing. Results are returned, not reported. */
export interface Reporter {
  /** One line for a step, or for a change in what is being waited for. */
  step(message: string): void;
  warn(message: string, code: WarningCode): void;
  /** Shown only with --verbose. */
  debug(message: string): void;
  /** Work begins on something of this phase, under kubeadm's name for it. */
  phase?(name: string): void;
  /** How far a long step has come. */
  progress?(what: string, done: number, total: number): void;
}

export const silentReporter: Reporter = { step() {}, warn() {}, debug() {} };
