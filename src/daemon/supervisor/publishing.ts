import { messageOf } from '../../support/errors.ts';
import { withDeadline } from '../../support/waiting.ts';
import type { Publisher } from '../publisher.ts';
import { type ReconcileResult, STOPPED_WITHIN_MS } from '../report.ts';
import { loadAdapters } from './adapters.ts';

interface Publishing {
  /** Call it after each reconcile. A status that the cluster has yet to take is given up for this one. */
  update(result: ReconcileResult): void;
  /** Says that the daemon has ended. */
  stop(): Promise<void>;
}

/** Its code is loaded only once the host is a node, and it stays with it from then on. */
export function keepPublishing(): Publishing {
  let publisher: Promise<Publisher> | undefined;
  let bootId: string | undefined;
  let lastGiven = '';
  let latest = new AbortController();
  const load = async (): Promise<Publisher> => {
    const { files, connect } = await loadAdapters();
    bootId = (await files.read('/proc/sys/kernel/random/boot_id'))?.trim();
    return (await import('../publisher.ts')).createPublisher(files, connect);
  };
  async function publish(result: ReconcileResult, signal: AbortSignal): Promise<void> {
    const send = await (publisher ??= load());
    const status = (await import('../publisher.ts')).statusAfter(result, bootId);
    const text = JSON.stringify(status);
    // A connection for each reconcile would cost memory. The Node may be a new one, so what it showed counts too.
    if (text === lastGiven && text === result.daemon?.published) return;
    lastGiven = text;
    await send(status, signal);
  }
  return {
    update(result) {
      if (!publisher && result.daemon && result.daemon.phase !== 'member') return;
      latest.abort();
      const { signal } = (latest = new AbortController());
      publish(result, signal).catch((error: unknown) => {
        if (!signal.aborted) process.stderr.write(`warning: The Node does not show this status: ${messageOf(error)}\n`);
      });
    },
    async stop() {
      latest.abort();
      const send = await publisher;
      if (send) await withDeadline(undefined, STOPPED_WITHIN_MS, (signal) => send('stopped', signal)).catch(() => {});
    },
  };
}
