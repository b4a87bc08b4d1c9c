import * as z from 'zod/mini';
import { type Documents, KINDS } from '../config/kinds.ts';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { compareText, dig, isFields } from '../support/data.ts';
import { STATE_FILE } from '../support/paths.ts';

function stateSchema(state: unknown) {
  const documents = (field: string): z.ZodMiniType<Documents> => {
    const kinds = Object.entries(KINDS).filter(([kind]) => dig(state, field, kind) !== undefined);
    return z.object(Object.fromEntries(kinds.map(([kind, { schema }]) => [kind, schema])));
  };
  const fields = z.optional(z.looseObject({}));
  return z.object({
    version: z.literal(1),
    /** The command that made the node, whose documents in `inputs` describe it. */
    command: z.enum(['join', 'init']),
    nodeName: z.string(),
    /** Absent when only the files were configured. */
    cluster: z.optional(z.object({ server: z.url(), caPins: z.optional(z.array(z.string())) })),
    inputs: documents('inputs'),
    /** The part of `inputs` that did not come from /etc/nodeboot, and outranks it. Absent when that is all of them. */
    overrides: z.optional(documents('overrides')),
    /** The cluster's kubelet config, over which this node's settings are laid. */
    baseConfig: fields,
    /** A merge patch for that, from rollouts that were narrowed to this node. */
    selectedConfig: fields,
    /** The parts of the ClusterConfiguration that bear on a kubelet. */
    clusterConfig: fields,
    /** The flags of a node that kubeadm joined, which it keeps. */
    adoptedFlags: z.optional(z.array(z.object({ name: z.string(), value: z.string(), origin: z.string() }))),
    files: z.array(z.string()),
    /** The SHA-256 of each of the kubelet's files as written, which tells drift from a change of the plan. */
    checksums: z.optional(z.record(z.string(), z.string())),
    /** The taints that were asked for after the Node was made, and that it has not been seen to have. */
    pendingTaints: z.optional(z.array(z.string())),
  });
}

/** state.json: what a later run needs to plan this node again. It holds no secret and no time. */
export type State = z.infer<ReturnType<typeof stateSchema>>;

export const STATE_FORMAT: Format = {
  version: 1,
  schema: (state) => stateSchema(state),
  hint: 'Remove it, and run the join or init command again with all of its options.',
};

export const readState = (files: Files): Promise<State | undefined> => readStored(files, STATE_FILE, STATE_FORMAT);

// Sorted keys keep the text the same when only the order of the options differs.
const sortKeys = (key: string, value: unknown): unknown =>
  isFields(value) && key !== 'nodeLabels'
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b)))
    : value;

export const stateText = (value: unknown): string => `${JSON.stringify(value, sortKeys, 2)}\n`;
