import type { Config } from '../config/config.ts';
import type { Documents } from '../config/kinds.ts';
import type { Layer } from '../config/layers.ts';
import { ignoredChecksOf, needsRunningHost, replacesStoredOptions } from '../config/mode.ts';
import { nodeDocumentOf, nodeSpecOf } from '../config/node-spec.ts';
import { storedOptions } from '../config/print.ts';
import { changesInputs, mergeWithStored } from '../config/stored.ts';
import type { Mode } from '../engine/mode.ts';
import type { Run } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { type Role, readExistingNode, withExistingNode } from '../state/existing-node.observe.ts';
import type { State } from '../state/state.ts';
import { dig } from '../support/data.ts';
import { asStoredCheck } from '../support/findings.ts';
import type { NodeRequest } from './inputs.ts';

/** The node that a config asks for. A host that is a control plane stays one, whichever command is run. */
export async function requestNode(run: Run & { mode: Mode }, given: Config, asked?: Role): Promise<NodeRequest> {
  const { mode } = run;
  const existing = await readExistingNode(run.host.target);
  const { identity, state } = existing;
  const isControlPlane = identity !== undefined && existing.role === 'control-plane' && asked !== 'standalone';
  const own =
    isControlPlane && state?.cluster && state.command !== given.command ? mergeWithStored(given, state) : given;
  const config = identity && state?.cluster && state.command === own.command ? await withKept(run, own, state) : own;
  const spec = withExistingNode(nodeSpecOf(config), existing);
  const folder = nodeDocumentOf(config).patches?.directory;
  return {
    config,
    spec: { ...spec, ignoredChecks: ignoredChecksOf(mode, forThisRun(config, spec.ignoredChecks)) },
    existing,
    role: isControlPlane ? 'control-plane' : (asked ?? existing.role ?? 'worker'),
    mode,
    isLive: needsRunningHost(mode),
    selectedConfig: identity && state?.selectedConfig,
    patches: folder ? await (await import('./patches.observe.ts')).readNodePatches(run, config, folder) : [],
  };
}

async function withKept({ reporter }: Run, config: Config, state: State): Promise<Config> {
  const note = (names: string[]): void =>
    reporter.step(`Keeping what this run leaves out: ${names.join(', ')}. To take it away: --unset ${names.join(',')}`);
  return (await import('../config/kept-options.ts')).withKeptOptions(config, state, note);
}

/** An ignored check holds for one run, so the list that an earlier run stored counts for nothing. */
function forThisRun({ layers }: Config, names: string[]): string[] {
  const isIn = (name: string, place: Layer['keptIn']): boolean =>
    layers.some(
      ({ keptIn, data }) =>
        keptIn === place && [dig(data, 'nodeRegistration', 'ignorePreflightErrors')].flat().includes(name),
    );
  return names.flatMap((name) =>
    isIn(name, undefined) ? name : isIn(name, 'default-file') ? asStoredCheck(name) : [],
  );
}

/** For `status` and the daemon, which take the host as its join or init accepted it. */
export async function requestRunningNode(run: Run & { mode: Mode }, config: Config): Promise<NodeRequest> {
  const { spec, ...request } = await requestNode(run, config);
  const accepted = nodeSpecOf(config).ignoredChecks.map(asStoredCheck);
  return { ...request, spec: { ...spec, ignoredChecks: [...spec.ignoredChecks, ...accepted] } };
}

export function warnOfUnused({ reporter }: Run, { command, documents }: Config, kinds: (keyof Documents)[]): void {
  for (const kind of kinds.filter((name) => documents[name])) {
    reporter.warn(`The ${kind} is for another command, and ${command} does not use it.`, 'INPUT_UNUSED');
  }
}

/** What a join or an init has in hand before it looks at the host. */
export type CommandInputs = Pick<NodeRequest, 'config' | 'installing' | 'kubeconfig' | 'kubeconfigDir'>;

/** For a join or an init. Each describes the whole node, which is easy to forget in a re-run for one option. */
export async function requestWholeNode(session: Session, inputs: CommandInputs, role: Role): Promise<NodeRequest> {
  const request = { ...inputs, ...(await requestNode(session, inputs.config, role)) };
  const { config } = request;
  const { state } = request.existing;
  if (state && replacesStoredOptions(session.mode) && changesInputs(config, state)) {
    const { droppedOptions } = await import('../config/node-options.ts');
    const names = droppedOptions(state.command, state.inputs, storedOptions(config.documents));
    if (names.length > 0)
      session.reporter.warn(
        `This run leaves out what the node had, and so takes it away: ${names.join(', ')}.`,
        'SETTING_DROPPED',
      );
  }
  return request;
}
