// turn.json holds an update that has begun. The update may take away the API server, from which the node would read it.
import * as z from 'zod/mini';
import { type Format, readStored } from '../../engine/stored.ts';
import type { Files } from '../../host/files.ts';
import { stateText } from '../../state/state.ts';
import { NODE_UPDATE_FILE } from '../../support/paths.ts';
import type { Report } from '../node-labels.ts';
import { type Rollout, rolloutSchema } from '../record.ts';

interface SavedUpdate {
  rollout: Rollout;
  /** The outcome, until the cluster has it. */
  report?: Report;
}

const FORMAT: Format = {
  version: 1,
  schema: () => z.object({ version: z.literal(1), rollout: rolloutSchema(), report: z.optional(z.looseObject({})) }),
  hint: 'Remove it, and reload the daemon.',
};

export const readSavedUpdate = (files: Files): Promise<SavedUpdate | undefined> =>
  readStored(files, NODE_UPDATE_FILE, FORMAT);

export const saveUpdate = (files: Files, update: SavedUpdate): Promise<void> =>
  files.write(NODE_UPDATE_FILE, stateText({ version: 1, ...update }), 0o600);

export const removeSavedUpdate = (files: Files): Promise<unknown> => files.remove(NODE_UPDATE_FILE);
