import { isDeepStrictEqual } from 'node:util';
import { type Config, buildConfig } from '../../config/config.ts';
import { MAX_CONFIG_BYTES } from '../../config/decode.ts';
import { discoverySpecOf } from '../../config/discovery-spec.ts';
import { refuseDryRun } from '../../config/mode.ts';
import { readConfigFiles } from '../../observe/config-files.ts';
import { type Context, type Result, resultOfFailure } from '../../run/run.ts';
import { NodebootError } from '../../support/errors.ts';
import * as paths from '../../support/paths.ts';
import { sleep, withAbort } from '../../support/waiting.ts';
import type { Phase } from './phase.ts';
import { type Pass, takeSettings } from './report.ts';

/** Joins or inits as the config files say, if the host may and they name a cluster. Says whether it did. */
export async function firstBoot(pass: Pass, phase: Exclude<Phase, { name: 'member' }>): Promise<boolean> {
  const { report } = pass;
  if (phase.name === 'held') {
    Object.assign(report, { phase: 'held', problems: [phase.why] });
    takeSettings(pass, (await readConfig(pass).catch(() => undefined))?.documents ?? {});
    return false;
  }

  const config = await readConfig(pass);
  takeSettings(pass, config.documents);
  const { endpoint, file, tokenFile } = discoverySpecOf(config);
  if (config.command !== 'init' && !endpoint && !file) {
    report.problems.push(
      `Waiting for a config that names a cluster, in ${paths.DEFAULT_CONFIG} or ${paths.CONFIG_FOLDER}`,
    );
    return false;
  }
  refuseDryRun(config, 'the daemon');

  const named = [tokenFile, file].filter((path): path is string => path?.startsWith('/') === true);
  report.phase = 'joining';
  report.watch.push(...named);
  const keep = (result: Result | undefined): void => {
    // The result of an init also holds a token.
    const { changed = false, nodeName, facts = {}, flags = {}, changes = [], timings } = result ?? {};
    Object.assign(pass.result, { changed, nodeName, facts, flags, changes });
    Object.assign(pass.result.timings, timings, { total: 0 });
  };
  try {
    keep(await makeNode(pass, config, named));
    // A standalone kubelet stays here, where each pass runs its init again.
    report.phase = 'member';
    return true;
  } catch (error) {
    keep(resultOfFailure(error));
    throw error;
  }
}

/** An image for both roles may carry a JoinConfiguration, which makes a join only once it names a cluster. */
async function readConfig({ host }: Pass): Promise<Config> {
  const files = await readConfigFiles(host, undefined);
  const config = buildConfig('join', { files });
  const { endpoint, file } = discoverySpecOf(config);
  return config.documents.InitConfiguration && !endpoint && !file ? buildConfig('init', { files }) : config;
}

async function makeNode(pass: Pass, config: Config, named: string[]): Promise<Result> {
  const { join } = await import('../join.ts');
  const isInit = config.command === 'init';
  if (!isInit && !config.documents.JoinConfiguration?.controlPlane)
    return untilInputsChange(pass, named, (context) => join(config, context));

  const { target } = pass.host;
  // A control plane has work to do after its commit point, so a marker says that it is not finished.
  await target.makeFolder(paths.STATE_FOLDER, 0o700);
  await target.write(paths.FIRST_BOOT_FILE, '', 0o600);
  const make = isInit ? (await import('../init.ts')).init : join;
  const result = await make(config, pass).catch(async (error: unknown) => {
    // A run that was undone has left nothing to finish.
    if (!(await target.lstat(paths.KUBELET_KUBECONFIG))) await target.remove(paths.FIRST_BOOT_FILE);
    throw error;
  });
  await target.remove(paths.FIRST_BOOT_FILE);
  return result;
}

/** A join that waits with an expired token or a wrong endpoint gives way as soon as that is fixed. */
async function untilInputsChange<T>(pass: Pass, named: string[], work: (context: Context) => Promise<T>): Promise<T> {
  const readNamed = (path: string): Promise<unknown> => pass.host.files.readBytes(path, MAX_CONFIG_BYTES);
  const read = (): Promise<unknown> => Promise.all([readConfigFiles(pass.host, undefined), ...named.map(readNamed)]);
  const before = await read();
  return withAbort(pass.signal, (signal, abort) => {
    const watch = async (): Promise<never> => {
      do await sleep(1000, signal);
      while (isDeepStrictEqual(await read().catch(() => undefined), before));
      throw new NodebootError('INTERRUPTED', 'The config changed during the join', 'The daemon starts again with it.');
    };
    watch().catch(abort);
    return work({ ...pass, signal });
  });
}
