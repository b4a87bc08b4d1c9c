import { type Result, runCommand } from '../engine/run.ts';
import type { TokenDiscovery } from '../kube/discovery.observe.ts';
import { serversAt } from '../support/address.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import type { Reporter } from '../support/reporter.ts';
import { shellCommand } from '../support/shell.ts';
import { sleep, withDeadline } from '../support/waiting.ts';
import { type HollowContext, createClients, readAccess } from './clients.ts';
import { connectByKubeconfig, connectByToken } from './connectors.ts';
import { costsOf } from './costs.render.ts';
import { type Fleet, type FleetReport, type Milestone, createFleet } from './fleet.ts';
import type { Metrics } from './metrics.ts';
import type { FleetSpec } from './options.ts';
import type { StaticPod } from './pods/static.ts';
import { removeNodes } from './removal.ts';
import { readStaticPods } from './static-pods.observe.ts';
import { type Scope, withScope } from './task.ts';

export interface HollowRequest {
  fleet: FleetSpec;
  /** A token and its pins, or the path of a kubeconfig. */
  credentials: TokenDiscovery | string;
  staticPodPath?: string;
}

export type Progress = (what: string, done: number, total: number) => void;

/** The person who watches a run. */
export interface Operator {
  /** Is told what the run will cost the cluster, before anything is sent to it. Throws to call the run off. */
  confirm(costs: string[]): Promise<void>;
  progress: Progress;
  /** The joins are over, and the nodes go on running. */
  joined(report: FleetReport): void;
  /** Asked for when the clean-up begins: a signal that gives it up. */
  secondInterrupt(): AbortSignal | undefined;
}

export type HollowResult = Result & FleetReport & { cleanup: { removed: number; left: number; command?: string } };

const CLEANUP_WAIT_MS = 15_000;

/** Joins a fleet of hollow nodes, keeps it running until a signal or the end of its duration, and removes it. */
export function hollow(request: HollowRequest, context: HollowContext, operator: Operator): Promise<HollowResult> {
  const { fleet: spec, credentials, staticPodPath } = request;
  const { files } = context.host;
  return runCommand(context, Infinity, async (run) => {
    const { reporter } = run;
    const access = typeof credentials === 'string' ? await readAccess(files, credentials) : credentials;
    const readPods = staticPodPath === undefined ? undefined : () => readStaticPods(files, staticPodPath);
    const staticPods = (await readPods?.()) ?? [];
    const byToken = 'endpoint' in access;
    await operator.confirm(costsOf(spec, byToken ? serversAt(access.endpoint).join(', ') : access.server, byToken));

    const clients = createClients(context);
    const { metrics } = clients;
    metrics.onNewError = (line) => reporter.warn(line, 'RETRYING');
    return withScope(run.signal, async (scope) => {
      const connector = await withDeadline(scope.signal, spec.timeoutMs, (signal) =>
        byToken
          ? connectByToken(access, clients, { signal, reporter })
          : connectByKubeconfig(access, spec, clients, scope, { signal, reporter }),
      );
      const fleet = createFleet(spec, connector, metrics, scope);
      fleet.setStaticPods(staticPods);

      const fleetRun = { fleet, spec, metrics, scope, reporter, operator };
      if (readPods) pollStaticPods(fleetRun, readPods).catch((error) => scope.fail(error));
      const failure = await joinAll(fleetRun)
        .then(() => hold(fleetRun))
        .catch((error: unknown) => error);
      scope.fail(failure);
      fleet.stop();
      const report = fleet.report();
      metrics.onNewError = (line) => reporter.debug(line);
      const cleanup = await cleanUp(fleetRun, credentials);
      const outcome = Object.assign(run.result, report, { cleanup, changed: report.nodes.registered > 0 });
      // A signal is the ordinary end of a fleet that has joined.
      if (failure === undefined || (failure === run.signal.reason && 'ready' in report.timings)) return outcome;
      throw failure as Error;
    }).finally(() => clients.close());
  });
}

interface FleetRun {
  fleet: Fleet;
  spec: FleetSpec;
  metrics: Metrics;
  scope: Scope;
  reporter: Reporter;
  operator: Operator;
}

async function joinAll({ fleet, spec, metrics, reporter, operator }: FleetRun): Promise<void> {
  const { counts } = fleet;
  const showing = async (what: Milestone, work: () => Promise<void>): Promise<void> => {
    const show = (): void => operator.progress(`Nodes ${what}`, metrics.samples[what].length, counts.wanted);
    const timer = setInterval(show, 100);
    await work().finally(() => clearInterval(timer));
    show();
  };

  await showing('ready', async () => {
    await fleet.join(onceEach(reporter));
    if (await fleet.reaches('ready', spec.node.networkDelayMs + spec.timeoutMs)) return;
    const message = `Only ${counts.ready} of ${counts.wanted} nodes were Ready at the deadline`;
    const hint = 'Look at the API errors in the report, or allow more time with --timeout.';
    throw new RetryableError('NODE_NOT_READY', message, hint);
  });
  reporter.step(`All nodes are Ready after ${((fleet.report().timings.ready ?? 0) / 1000).toFixed(1)} s`);

  await showing('schedulable', async () => {
    if (await fleet.reaches('schedulable', spec.timeoutMs)) return;
    reporter.warn(
      `Only ${counts.schedulable} of ${counts.wanted} nodes are schedulable so far. kube-controller-manager removes ` +
        'their not-ready taints, at the pace of its --kube-api-qps.',
      'OVERLOADED',
    );
  });
  operator.joined(fleet.report());
}

async function hold({ fleet: { counts }, spec, scope, reporter }: FleetRun): Promise<void> {
  const end = performance.now() + spec.durationMs;
  reporter.step(end === Infinity ? 'Running until interrupted' : `Running for ${spec.durationMs / 1000} s`);
  while (performance.now() < end && counts.deleted < counts.wanted) {
    await sleep(Math.min(500, end - performance.now()), scope.signal);
  }
}

/** Reads again and again for as long as the scope lasts. While a manifest is broken, the pods stay as they were. */
async function pollStaticPods(
  { fleet, spec, scope, reporter }: FleetRun,
  read: () => Promise<StaticPod[]>,
): Promise<never> {
  for (;;) {
    await sleep(spec.node.periods.staticPodCheckMs, scope.signal);
    try {
      fleet.setStaticPods(await read());
    } catch (error) {
      if (!(error instanceof NodebootError)) throw error;
      reporter.warn(`${error.message}. The static pods stay as they were.`, 'SETTING_PENDING');
    }
  }
}

async function cleanUp(run: FleetRun, credentials: HollowRequest['credentials']): Promise<HollowResult['cleanup']> {
  const { fleet, spec, reporter, operator } = run;
  const members = [...fleet.members];
  const { removed, left, error } = await removeNodes(members, operator.secondInterrupt(), CLEANUP_WAIT_MS, (done) =>
    operator.progress('Cleaning up', done, members.length),
  );
  if (left === 0) return { removed: removed.length, left };
  const byToken = typeof credentials !== 'string';
  if (!byToken && error instanceof Error) reporter.warn(error.message, 'LEFT_OVER');
  const kubeconfig = byToken ? '/etc/kubernetes/admin.conf' : credentials;
  const command = `nodeboot hollow clean ${shellCommand(['--kubeconfig', kubeconfig, '--name-prefix', spec.prefix])}`;
  return { removed: removed.length, left, command };
}

/** A thousand nodes wait for the same things, so only the first message of each kind is shown. */
function onceEach(reporter: Reporter): Reporter {
  const shown = new Set<string>();
  return {
    ...reporter,
    step(message) {
      const kind = message.replaceAll(/csr-\w+|\d+/g, '');
      if (!shown.has(kind)) reporter.step(message);
      shown.add(kind);
    },
  };
}
