// An upgrade names nothing of the node again: it is what the last join or init stored, or what kubeadm left.
import { isDeepStrictEqual } from 'node:util';
import type { Documents } from '../config/kinds.ts';
import { MAIN_KIND } from '../config/options.ts';
import { configInUse } from '../config/stored.ts';
import type { Session } from '../engine/session.ts';
import { isUnset } from '../kubelet/configuration.render.ts';
import type { NodeRequest } from '../node/inputs.ts';
import { requestNode } from '../node/request.observe.ts';
import type { ExistingNode } from '../state/existing-node.observe.ts';
import { type Fields, isEmpty, isFields, mergeFields } from '../support/data.ts';
import { DEFAULT_RESOLV_CONF, KUBELET_CONFIG, RESOLVED_RESOLV_CONF } from '../support/paths.ts';
import type { UpgradeSpec } from './upgrade-spec.ts';

/** `shared` is the cluster's kubelet config. */
export async function requestUpgrade(
  session: Session,
  spec: UpgradeSpec,
  existing: ExistingNode,
  shared: Fields,
): Promise<NodeRequest> {
  const { command = 'join', inputs = {}, overrides } = existing.state ?? {};
  const { overwriteEdits, keepKubeletCommand } = spec;
  const patches = spec.patches?.directory ? spec.patches : undefined;
  const given = { [MAIN_KIND[command]]: { patches }, NodebootConfiguration: { overwriteEdits, keepKubeletCommand } };
  const withGiven = (documents: Documents): Documents => mergeFields(documents, given);
  const own = ownKubeletConfig(session, existing, shared);
  const stored = {
    command,
    inputs: { ...withGiven(inputs), ...(own && { KubeletConfiguration: own }) },
    overrides: overrides && withGiven(overrides),
  };
  const request = await requestNode(session, configInUse(stored));
  const ignoredChecks = [...request.spec.ignoredChecks, ...(spec.ignorePreflightErrors ?? [])];
  return { ...request, kubeconfig: spec.kubeconfig, spec: { ...request.spec, ignoredChecks } };
}

function ownKubeletConfig({ reporter }: Session, existing: ExistingNode, shared: Fields): Fields | undefined {
  const { state, adoptedFlags, settings } = existing;
  const own = state?.inputs.KubeletConfiguration;
  // What init was given became the cluster's, and follows the cluster from then on. The daemon's files still say theirs.
  if (own && state.command === 'init' && !state.overrides)
    return Object.fromEntries(Object.entries(own).filter(([field]) => !(field in shared)));
  if (own || !adoptedFlags) return undefined;

  // kubeadm keeps no record of a node's patches and edits, so they are what the node sets and the cluster does not.
  const { resolvConf, cgroupDriver, containerRuntimeEndpoint, ...present } = settings.kubeletConfig ?? {};
  const warn = (path: string[]): void =>
    reporter.warn(
      `${path.join('.')} in ${KUBELET_CONFIG} gives way to the cluster's. To keep it, name it in a patch.`,
      'SETTING_OUTRANKED',
    );
  const kept = beyond(present, shared, warn);
  if (!isEmpty(kept)) reporter.step(`Keeping as this node's own: ${Object.keys(kept).join(', ')} in ${KUBELET_CONFIG}`);
  const isDetected = [undefined, DEFAULT_RESOLV_CONF, RESOLVED_RESOLV_CONF].includes(resolvConf as string);
  return isDetected ? kept : { ...kept, resolvConf };
}

function beyond(own: Fields, shared: Fields, onConflict: (path: string[]) => void): Fields {
  const entries = Object.entries(own).flatMap(([key, value]) => {
    const other = shared[key];
    if (isUnset(value) || isDeepStrictEqual(value, other)) return [];
    if (isFields(value)) {
      const inner = beyond(value, isFields(other) ? other : {}, (path) => onConflict([key, ...path]));
      return isEmpty(inner) ? [] : [[key, inner] as const];
    }
    if (!isUnset(other)) onConflict([key]);
    return isUnset(other) ? [[key, value] as const] : [];
  });
  return Object.fromEntries(entries);
}
