// A host's daemon. As the supervisor does, it makes a pass when a watched file has changed and when it is the node's
// turn. Passes at intervals are left to the action `pass`.
import { statSync } from 'node:fs';
import { NodebootError } from '../../src/index.ts';
import { watchUpdates } from '../helpers/commands.js';
import { disturb } from '../helpers/disturb.js';

const STATE_FILE = '/var/lib/nodeboot/state.json';

/** `onBug` is given any error of a pass that is not one of nodeboot's own. */
export function createDaemon(host, onBug) {
  let [queue, watching, report, seen] = [Promise.resolve()];
  const signature = () =>
    (report?.watch ?? [STATE_FILE])
      .map((path) => statSync(host.root + path, { throwIfNoEntry: false })?.mtimeMs)
      .join();

  // systemd starts a daemon that was killed again.
  async function makePass() {
    const isDue = (_, index) => index === daemon.diesAt;
    const { result, struck } = await disturb(host, 'kill', isDue, host.daemonPass);
    if (struck) return ((daemon.diesAt = undefined), makePass());
    if (result.error && !(result.error instanceof NodebootError)) onBug(result.error);
    report = result.daemon ?? report;
    seen = signature();
    return result;
  }

  const daemon = {
    /** The next pass that comes to its Nth change is killed there. */
    diesAt: undefined,
    pass: () => (queue = queue.then(makePass)),
    async idle() {
      for (let last; last !== queue;) await (last = queue);
    },
    /** A fake watch outlives its server, so this also makes it anew. */
    async wake() {
      daemon.stop();
      if (seen !== signature()) await daemon.pass();
      if (!report?.turnWatch) return;
      const { connect, exit } = host.context();
      exit();
      watching = new AbortController();
      const listener = { update: () => void daemon.pass(), back() {} };
      void watchUpdates(report.turnWatch, { files: host.disk, connect }, listener, watching.signal);
    },
    stop: () => watching?.abort(),
  };
  return daemon;
}
