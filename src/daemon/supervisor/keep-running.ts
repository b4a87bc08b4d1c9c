import { messageOf } from '../../support/errors.ts';

/**
 * For a task that runs between reconciles. Call the function that this gives after each reconcile, with the task's
 * settings or with undefined. It restarts the task if the settings have changed or the task has ended. If the task
 * fails, a warning begins with `consequence`.
 */
export function keepRunning<Settings>(
  consequence: string,
  task: (settings: Settings, signal: AbortSignal) => Promise<unknown>,
  stop?: AbortSignal,
): (settings: Settings | undefined) => void {
  let running: { key: string; controller: AbortController } | undefined;
  stop?.addEventListener('abort', () => running?.controller.abort());
  return (settings) => {
    const key = JSON.stringify(settings);
    if (running?.key === key && !running?.controller.signal.aborted) return;
    running?.controller.abort();
    if (!settings || stop?.aborted) return;
    const controller = new AbortController();
    running = { key, controller };
    task(settings, controller.signal)
      .catch((error) => process.stderr.write(`warning: ${consequence} until the next reconcile: ${messageOf(error)}\n`))
      .finally(() => controller.abort());
  };
}
