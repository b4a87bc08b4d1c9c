import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { isAddress } from '../support/address.ts';
import { MOVE_FILE } from '../support/paths.ts';

const address = () => z.string().check(z.refine(isAddress));

const schema = () =>
  z.object({
    version: z.literal(1),
    /** More than one if the address changed again before a move was done. */
    from: z.array(address()),
    to: address(),
    isDone: z.boolean(),
  });

/** move.json: a control plane's last move. Once its manifests have moved, nothing else knows the address that it had. */
export type MoveRecord = z.infer<ReturnType<typeof schema>>;

const FORMAT: Format = { version: 1, schema, hint: 'Remove it, and run the command again.' };

export const readMove = (files: Files): Promise<MoveRecord | undefined> => readStored(files, MOVE_FILE, FORMAT);
