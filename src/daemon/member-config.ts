import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import { asStored, changesInputs, configInUse, configWanted } from '../config/stored.ts';
import { readConfigFiles } from '../config/files.observe.ts';
import type { Run } from '../engine/run.ts';
import { type State, readState } from '../state/state.ts';
import { NodebootError, allowCode } from '../support/errors.ts';
import { silentReporter } from '../support/reporter.ts';
import { reconcileNode } from './member-kubelet.ts';
import { refuseIfRejected, reject } from '../state/rejection.apply.ts';
import { type Pass, takeSettings } from './report.ts';

/** Reconciles a node with its config files, or if those will not do, with the config that it has. */
export async function reconcileMember(pass: Pass, state: State): Promise<void> {
  const { host } = pass;
  let wanted: Config | undefined;
  try {
    wanted = withClusterInUse(pass, configWanted(state, await readConfigFiles(host, undefined)), state);
    if (changesInputs(wanted, state)) await refuseIfRejected(host.target, wanted);
    await reconcileNode(pass, wanted, state);
    takeSettings(pass, wanted.documents);
  } catch (error) {
    if (!(error instanceof NodebootError) || pass.signal.aborted || error.code === 'UNDO_FAILED') throw error;
    if (wanted && !changesInputs(wanted, state)) throw error;
    // A config that was refused before it touched the host costs nothing to check again.
    if (wanted && error.exitCode === 6) await reject(host.target, wanted, error);
    await reconcileNode(pass, configInUse(state), state).catch((other: unknown) => {
      if (!(other instanceof NodebootError)) throw other;
      if (other.message !== error.message) pass.reporter.warn(other.message);
    });
    throw error;
  }
}

/** After a rollback: the daemon would otherwise make the change again, from config files that still ask for it. */
export async function rejectConfigFiles(run: Run): Promise<void> {
  const state = await readState(run.host.target);
  const read = async (stored: State): Promise<Config> =>
    withClusterInUse(
      { reporter: silentReporter },
      configWanted(stored, await readConfigFiles(run.host, undefined)),
      stored,
    );
  const wanted = state && (await read(state).catch(allowCode('CONFIG_INVALID')));
  if (!wanted || !changesInputs(wanted, state)) return;
  await reject(run.host.target, wanted, new Error("It was taken back with 'nodeboot rollback'."));
  run.reporter.warn(
    'The files in /etc/nodeboot still ask for that change. The daemon leaves it out until they are edited.',
  );
}

/** The daemon manages the kubelet. Restarting a control plane's pods is for an operator to begin. */
function withClusterInUse({ reporter }: Pick<Run, 'reporter'>, config: Config, { command, inputs }: State): Config {
  if (command !== 'init') return config;
  const documents = { ...config.documents };
  for (const kind of ['ClusterConfiguration', 'KubeProxyConfiguration'] as const) {
    if (isDeepStrictEqual(asStored(documents[kind] ?? {}), inputs[kind] ?? {})) continue;
    reporter.warn(`The ${kind} has changed, and the daemon does not apply that. Run 'nodeboot init'.`);
    if (inputs[kind]) Object.assign(documents, { [kind]: inputs[kind] });
    else delete documents[kind];
  }
  return { ...config, documents };
}
