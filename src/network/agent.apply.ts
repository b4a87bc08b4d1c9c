// `daemon network`. It carries no packet, and leaves the kernel as it is when it ends.
import { type Context, type Run, runCommand } from '../engine/run.ts';
import { withFailover } from '../kube/failover.ts';
import { follow } from '../kube/follow.ts';
import { HOLLOW, NODES_PATH, type Node } from '../kube/objects.ts';
import { routesOf } from '../state/admin.ts';
import { isUsable, readIdentity } from '../state/identity.ts';
import { NodebootError } from '../support/errors.ts';
import { NETWORK_FILE, RUN_FOLDER } from '../support/paths.ts';
import { inBackground, sleep, withAbort } from '../support/waiting.ts';
import { renderCniConfig } from './cni-config.render.ts';
import { setFirewall } from './firewall.apply.ts';
import { peerOf } from './peers.ts';
import { type NetworkRecord, type NetworkReport, REPORT_FILE, cniConfigPath, readNetworkRecord } from './record.ts';
import { clearNetwork } from './removal.apply.ts';
import { type Router, createRouter } from './router.apply.ts';
import { podMtu } from './routes.render.ts';

// Other programs flush routes and rules, as a network manager or a firewall does when it is reloaded.
const FULL_SYNC_MS = 10_000;
const RETRY_MS = 1000;
const MAX_REPORTED = 20;

/** Follows the Nodes, and keeps this host's routes, rules and CNI config, until it is interrupted. */
export const keepPodNetwork = (context: Context): Promise<object> =>
  runCommand(context, Infinity, async (run) => {
    const { target, exec } = run.host;
    const [record, identity] = await Promise.all([readNetworkRecord(target), readIdentity(target, undefined)]);
    // The supervisor starts it again when either changes.
    if (!record || !isUsable(identity)) return;
    const router = createRouter(exec, identity.nodeName, record);
    const routes = await routesOf(target, identity.access);
    const api = run.keep('nodes', () => withFailover(routes.map((access) => run.connect(access))));

    const work = createSignal();
    let hasListed = false;
    const follower = {
      replace: (nodes: Node[]) => (router.seeAll(nodes.map(peerOf)), (hasListed = true), work.raise()),
      update: (node: Node) => router.see(node.metadata.name, peerOf(node)) && work.raise(),
      remove: ({ metadata }: Node) => router.see(metadata.name, undefined) && work.raise(),
    };
    const path = `${NODES_PATH}?labelSelector=${encodeURIComponent(`!${HOLLOW}`)}`;
    const loop = keepInSync(run, record, { router, wait: work.wait, hasListed: () => hasListed });
    try {
      await Promise.race([loop, follow<Node>(api, { path }, follower, run.signal).then(() => loop)]);
    } finally {
      if (!(await target.stat(NETWORK_FILE))) await clearNetwork(run.host, record);
    }
  }).catch((error: Error) => (context.signal?.aborted ? {} : Promise.reject(error)));

interface Inputs {
  router: Router;
  wait: (ms: number, signal: AbortSignal) => Promise<void>;
  hasListed: () => boolean;
}

async function keepInSync(run: Run, record: NetworkRecord, { router, wait, hasListed }: Inputs): Promise<void> {
  const report = reporterOf(run);
  let fullAt = 0;
  let failures = 0;
  // The rules depend on no Node, so the first time they are made while the list is on its way.
  let rules: Promise<void> | undefined = inBackground(setFirewall(run.host.exec, record, true));
  await wait(FULL_SYNC_MS, run.signal);
  while (await run.host.target.stat(NETWORK_FILE)) {
    const isFull = performance.now() >= fullAt;
    const sync = async (): Promise<undefined> => {
      // Without the list it would delete the routes of the run before it.
      if (!hasListed()) throw unlisted();
      const { own, underlay, changes } = await router.sync(isFull);
      if (changes > 0) run.reporter.debug(`Changed ${changes} entries of the kernel's tables`);
      if (!isFull) return;
      await (rules ?? setFirewall(run.host.exec, record, true)).finally(() => (rules = undefined));
      await writeCniConfig(run, record, renderCniConfig(own.ranges, podMtu(underlay)));
      fullAt = performance.now() + FULL_SYNC_MS;
    };
    const fault = await sync().catch((error: Error) =>
      error instanceof NodebootError && !run.signal.aborted ? error : Promise.reject(error),
    );
    const skipped = [...router.skipped].slice(0, MAX_REPORTED);
    await report({
      fault: fault && { message: fault.message, hint: fault.hint },
      skipped: skipped.map(([name, why]) => `${name}: ${why}`),
    });
    failures = fault ? failures + 1 : 0;
    await wait(fault ? Math.min(failures * RETRY_MS, FULL_SYNC_MS) : fullAt - performance.now(), run.signal);
  }
}

const unlisted = (): NodebootError =>
  new NodebootError(
    'API_UNREACHABLE',
    'The daemon has not been able to list the Nodes',
    'If the API server answers, check that the ClusterRoleBinding nodeboot:pod-network is there.',
  );

/** The runtime reports its network as ready as soon as it has a config, so that comes last. */
async function writeCniConfig(run: Run, record: NetworkRecord, content: string): Promise<void> {
  const { target } = run.host;
  const path = cniConfigPath(record);
  if ((await target.read(path)) === content) return;
  await target.makeFolder(record.folder, 0o755);
  await target.write(path, content, 0o644);
  run.reporter.step(`Wrote ${path}`);
}

function reporterOf({ host: { target }, reporter }: Run): (report: NetworkReport) => Promise<void> {
  let last = '';
  return async (report) => {
    const text = JSON.stringify(report);
    if (text === last) return;
    last = text;
    if (report.fault) reporter.step(`The pod network waits: ${report.fault.message}`);
    for (const line of report.skipped) reporter.step(`No route to ${line}`);
    await target.makeFolder(RUN_FOLDER, 0o755);
    await target.write(REPORT_FILE, text, 0o644, { sync: false });
  };
}

/** `wait` ends early if `raise` has been called since the wait before it. */
function createSignal(): { raise: () => void; wait: Inputs['wait'] } {
  let raise: () => void;
  const next = (): Promise<void> => new Promise((resolve) => (raise = resolve));
  let raised = next();
  return {
    raise: () => raise(),
    async wait(ms, parent) {
      await withAbort(parent, (signal) => Promise.race([raised, sleep(Math.max(ms, 0), signal)]));
      raised = next();
    },
  };
}
