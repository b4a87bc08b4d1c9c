import * as z from 'zod/mini';
import { type Documents, KINDS } from '../config/kinds.ts';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import type { Flag } from '../kubelet/flag.ts';
import { type Fields, compareText, dig, isFields } from '../support/data.ts';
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
  /** A merge patch for that, from rollouts that were narrowed to this node. */
  selectedConfig?: Fields;
  /** The parts of the ClusterConfiguration that bear on a kubelet. */
  clusterConfig?: Fields;
  /** The flags of a node that kubeadm joined, which it keeps. */
  adoptedFlags?: Flag[];
  files: string[];
  /** The SHA-256 of each of the kubelet's files as written, which tells drift from a change of the plan. */
  checksums?: Record<string, string>;
  /** Those that were asked for after the Node was made, and that it has not been seen to have. */
  pendingTaints?: string[];
}

export const STATE_FORMAT: Format = {
  version: 1,
  schema(state) {
    const documents = (field: string): z.ZodMiniType => {
      const kinds = Object.entries(KINDS).filter(([kind]) => dig(state, field, kind) !== undefined);
      return z.object(Object.fromEntries(kinds.map(([kind, { schema }]) => [kind, schema])));
    };
    const fields = z.optional(z.looseObject({}));
    return z.object({
      version: z.literal(1),
      command: z.enum(['join', 'init']),
      nodeName: z.string(),
      cluster: z.optional(z.object({ server: z.url() })),
      inputs: documents('inputs'),
      overrides: z.optional(documents('overrides')),
      baseConfig: fields,
      selectedConfig: fields,
      clusterConfig: fields,
      adoptedFlags: z.optional(z.array(z.object({ name: z.string(), value: z.string(), origin: z.string() }))),
      files: z.array(z.string()),
      checksums: z.optional(z.record(z.string(), z.string())),
      pendingTaints: z.optional(z.array(z.string())),
    });
  },
  hint: 'Remove it, and run the join or init command again with all of its options.',
};

export const readState = (files: Files): Promise<State | undefined> => readStored(files, STATE_FILE, STATE_FORMAT);

// Sorted keys keep the text the same when only the order of the options differs.
const sortKeys = (key: string, value: unknown): unknown =>
  isFields(value) && key !== 'nodeLabels'
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b)))
    : value;

export const stateText = (value: unknown): string => `${JSON.stringify(value, sortKeys, 2)}\n`;
