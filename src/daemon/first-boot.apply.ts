import { isDeepStrictEqual } from 'node:util';
import { type Config, buildConfig } from '../config/config.ts';
import { MAX_CONFIG_BYTES } from '../config/decode.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { readConfigFiles } from '../config/files.observe.ts';
import { refuseDryRun } from '../config/mode.ts';
import { type Context, type Result, type Run, resultOfFailure } from '../engine/run.ts';
import { refuseIfRejected, reject } from '../state/rejection.apply.ts';
import { NodebootError, hasCode } from '../support/errors.ts';
import * as paths from '../support/paths.ts';
import { sleep, withAbort } from '../support/waiting.ts';
import type { Phase } from './phase.observe.ts';
import { joinInPlaceOf, whyJoin } from './rejoin.observe.ts';
import { type Reconcile, applyDaemonSettings } from './report.ts';

/** Joins or inits as the config files say, if the host may and they name a cluster. Says whether it did. */
export async function firstBoot(run: Reconcile, phase: Exclude<Phase, { name: 'member' }>): Promise<boolean> {
  const { report } = run;
  if (phase.name === 'held') {
    Object.assign(report, { phase: 'held', problems: [phase.why] });
    applyDaemonSettings(run, (await readConfig(run).catch(() => undefined))?.documents ?? {});
    return false;
  }

  const config = await readConfig(run);
  applyDaemonSettings(run, config.documents);
  if (config.command !== 'init' && !namesCluster(config)) {
    report.problems.push(
      `Waiting for a config that names a cluster, in ${paths.DEFAULT_CONFIG} or ${paths.CONFIG_FOLDER}`,
    );
    return false;
  }
  refuseDryRun(config, 'the daemon');

  report.phase = 'joining';
  report.watch.push(...namedFiles(config));
  await refuseIfRejected(run.host.target, config);
  await makeOrRejoin(run, config).catch(async (error: unknown) => {
    // At a later boot that cluster may be down for a moment, and the init would go through.
    if (hasCode(error, 'CLUSTER_EXISTS')) await reject(run.host.target, config, error);
    throw error;
  });
  // A standalone kubelet stays here, where each reconcile runs its init again.
  report.phase = 'member';
  return true;
}

function namesCluster(config: Config): boolean {
  const { endpoint, file } = discoverySpecOf(config);
  return Boolean(endpoint || file);
}

const joinsWorker = (config: Config): boolean =>
  config.command !== 'init' && !config.documents.JoinConfiguration?.controlPlane && namesCluster(config);

function namedFiles(config: Config): string[] {
  const { file, tokenFile } = discoverySpecOf(config);
  return [tokenFile, file].filter((path): path is string => path?.startsWith('/') === true);
}

/** An image for both roles may carry a JoinConfiguration, which makes a join only once it names a cluster. */
async function readConfig({ host }: Run): Promise<Config> {
  const files = await readConfigFiles(host, undefined);
  const config = buildConfig('join', { files });
  return !namesCluster(config) && config.documents.InitConfiguration ? buildConfig('init', { files }) : config;
}

async function makeOrRejoin(run: Run, config: Config): Promise<void> {
  const rejoin = await joinInPlaceOf(run, config);
  if (!rejoin) return makeNode(run, config);
  let why = await whyJoin(run, rejoin);
  try {
    if (!why) return await makeNode(run, config);
  } catch (error) {
    // The cluster may have begun to answer since.
    why = hasCode(error, 'CLUSTER_EXISTS') ? await whyJoin(run, rejoin) : undefined;
    if (!why) throw error;
  }
  run.reporter.step(`This host joins as a control plane, and makes no cluster: ${why}`);
  await run.host.target.makeFolder(paths.STATE_FOLDER, 0o700);
  await run.host.target.write(paths.REJOIN_FILE, why, 0o600);
  return makeNode(run, rejoin.config);
}

/** The result of the join or init becomes that of the run, whether it succeeds or fails. */
async function makeNode(run: Run, config: Config): Promise<void> {
  const keep = (result: Result | undefined): void => {
    // The result of an init also holds a token.
    const { changed = false, nodeName, facts = {}, flags = {}, changes = [], timings } = result ?? {};
    Object.assign(run.result, { changed, nodeName, facts, flags, changes });
    Object.assign(run.result.timings, timings, { total: 0 });
  };
  try {
    keep(await joinOrInit(run, config));
  } catch (error) {
    keep(resultOfFailure(error));
    throw error;
  }
}

async function joinOrInit(run: Run, config: Config): Promise<Result> {
  const { join } = await import('../join/join.ts');
  if (joinsWorker(config)) return untilInputsChange(run, namedFiles(config), (context) => join(config, context));

  const { target } = run.host;
  // A control plane has work to do after its commit point, so a marker says that it is not finished.
  await target.makeFolder(paths.STATE_FOLDER, 0o700);
  await target.write(paths.FIRST_BOOT_FILE, '', 0o600);
  const make = config.command === 'init' ? (await import('../init/init.ts')).init : join;
  const result = await make(config, run).catch(async (error: unknown) => {
    // A run that was undone has left nothing to finish.
    if (!(await target.lstat(paths.KUBELET_KUBECONFIG))) await target.remove(paths.FIRST_BOOT_FILE);
    throw error;
  });
  await target.remove(paths.FIRST_BOOT_FILE);
  return result;
}

/** A join that waits with an expired token or a wrong endpoint gives way as soon as that is fixed. */
async function untilInputsChange<T>(run: Run, named: string[], work: (context: Context) => Promise<T>): Promise<T> {
  const readNamed = (path: string): Promise<unknown> => run.host.files.readBytes(path, MAX_CONFIG_BYTES);
  const read = (): Promise<unknown> => Promise.all([readConfigFiles(run.host, undefined), ...named.map(readNamed)]);
  const before = await read();
  return withAbort(run.signal, (signal, abort) => {
    const watch = async (): Promise<never> => {
      do await sleep(1000, signal);
      while (isDeepStrictEqual(await read().catch(() => undefined), before));
      throw new NodebootError('INTERRUPTED', 'The config changed during the join', 'The daemon starts again with it.');
    };
    watch().catch(abort);
    return work({ ...run, signal });
  });
}
