import { type ChildProcess, spawn } from 'node:child_process';

/**
 * The approver of serving certificates watches the cluster, and so is a process of its own that stays. This gives the
 * function that starts it, again if it has ended or its rules have changed, and stops it when there are none.
 */
export function approverKeeper(
  [program = '', ...args]: string[],
  env: NodeJS.ProcessEnv,
  stopping: AbortSignal,
): (rules: object | undefined) => void {
  let running: { child: ChildProcess; rules: string } | undefined;
  const stop = (): void => void running?.child.kill('SIGTERM');
  stopping.addEventListener('abort', stop);
  return (wanted) => {
    const rules = JSON.stringify(wanted);
    if (running?.rules === rules) return;
    stop();
    running = undefined;
    if (!wanted || stopping.aborted) return;
    const child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'inherit'] });
    const forget = (): void => void (running?.child === child && (running = undefined));
    running = { child: child.on('exit', forget).on('error', forget), rules };
  };
}
