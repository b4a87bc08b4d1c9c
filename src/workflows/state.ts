import { createHash } from 'node:crypto';
import type { Documents } from '../config/kinds.ts';
import type { Files } from '../host/files.ts';
import type { Flag } from '../kubelet/flag.ts';
import type { DesiredFile } from '../plan/changes.ts';
import { type Fields, compareText, dig, isFields, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { STATE_FILE } from '../support/paths.ts';

/** state.json: what a later run needs to plan this node again. It holds no secret and no time. */
export interface State {
  version: 1;
  /** The command that made the node, whose documents in `inputs` describe it. */
  command: 'join' | 'init';
  nodeName: string;
  /** Absent when only the files were configured. */
  cluster?: { server: string; caPins: string[] };
  inputs: Documents;
  /** The part of `inputs` that did not come from /etc/nodeboot, and outranks it. Absent when that is all of them. */
  overrides?: Documents;
  /** The cluster's kubelet config, over which this node's settings are laid. */
  baseConfig?: Fields;
  /** The parts of the ClusterConfiguration that bear on a kubelet. */
  clusterConfig?: Fields;
  /** The flags of a node that kubeadm joined, which it keeps. */
  adoptedFlags?: Flag[];
  files: string[];
  /** The SHA-256 of each of the kubelet's files as written, which tells drift from a change of the plan. */
  checksums?: Record<string, string>;
}

export const checksumOf = (text: string): string => createHash('sha256').update(text).digest('hex');

export async function readState(files: Files): Promise<State | undefined> {
  const text = await files.read(STATE_FILE);
  if (text === undefined) return undefined;
  const state = parseJson(text);
  const version = dig(state, 'version');
  if (version === 1 && isFields(dig(state, 'inputs')) && Array.isArray(dig(state, 'files'))) return state as State;
  const isNewer = typeof version === 'number' && version > 1;
  throw new NodebootError(
    'STATE_UNREADABLE',
    `${STATE_FILE} ${isNewer ? `has the format ${version}, from a newer nodeboot` : 'is damaged'}`,
    isNewer ? 'Use that newer nodeboot.' : 'Remove it, and run the join or init command again with all of its options.',
  );
}

// Sorted keys keep the text the same when only the order of the options differs.
const sortKeys = (key: string, value: unknown): unknown =>
  isFields(value) && key !== 'nodeLabels'
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b)))
    : value;

export const stateText = (value: unknown): string => `${JSON.stringify(value, sortKeys, 2)}\n`;

// As a secret it is written before the files that follow it, and so always knows of them.
export const stateFile = (state: State): DesiredFile => ({
  path: STATE_FILE,
  content: stateText(state),
  secret: true,
});
