import { createPublicKey } from 'node:crypto';
import * as z from 'zod/mini';
import { type Format, readStored } from '../../engine/stored.ts';
import type { Reader } from '../../pki/kubeconfig.ts';
import { ROTATION_FILE } from '../../support/paths.ts';
import type { Announcement } from '../node-labels.ts';
import { KEY_NAMES, STEPS, isLastStep } from './steps.ts';

const schema = z.object({
  version: z.literal(1),
  what: z.enum(KEY_NAMES),
  id: z.string(),
  /** The last that this node has taken. */
  step: z.enum(STEPS),
  /** The private key that opens the new keys. No backup holds it, and it is made anew for each rotation. */
  recipientKey: z.optional(z.string()),
  /** The new keys, and what later steps need of earlier ones, by name. The last step deletes them. */
  held: z.record(z.string(), z.string()),
});

/** rotation.json: this node's part in the last rotation. With it, a step that was killed needs no API server. */
export type HostRotation = z.infer<typeof schema>;

const FORMAT: Format = {
  version: 1,
  schema: () => schema,
  hint: 'Remove it. A rotation that is unfinished then begins anew.',
};

export const readHostRotation = (files: Reader): Promise<HostRotation | undefined> =>
  readStored(files, ROTATION_FILE, FORMAT);

/** The rotation of which a control plane has not taken the last step. */
export async function findUnfinished(files: Reader): Promise<HostRotation | undefined> {
  const own = await readHostRotation(files);
  return own && !isLastStep(own) ? own : undefined;
}

export async function readAnnouncedStep(files: Reader): Promise<Announcement['rotation']> {
  const { id, step, recipientKey: key } = (await readHostRotation(files)) ?? {};
  return id
    ? { id, step, recipient: key && createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString() }
    : undefined;
}
