import type { Run } from '../../engine/run.ts';
import { type Retired, readRetired } from '../../state/retired.ts';
import { stateText } from '../../state/state.ts';
import { RETIRED_FILE } from '../../support/paths.ts';

/** Notes what is about to be replaced. Gives all that has been noted. */
export async function retire(
  { host: { target } }: Run,
  { caPins = [], certificateKeys = [] }: Partial<Retired>,
): Promise<Retired> {
  const had = await readRetired(target);
  const retired = {
    ...had,
    caPins: [...new Set([...had.caPins, ...caPins])],
    certificateKeys: [...new Set([...had.certificateKeys, ...certificateKeys])],
  };
  await target.write(RETIRED_FILE, stateText(retired), 0o600);
  return retired;
}
