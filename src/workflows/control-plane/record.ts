import type { Cluster } from '../../control-plane/cluster.ts';
import type { Files } from '../../host/files.ts';
import type { Taint } from '../../kubelet/taints.ts';
import { diffFiles } from '../../plan/diff.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { dig, isFields, parseJson } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { CONTROL_PLANE_FILE } from '../../support/paths.ts';
import { stateText } from '../state.ts';

/**
 * control-plane.json. A later run changes in the cluster only what it would do differently from the run that is
 * recorded here, so an administrator's edits and deletions stand.
 */
export interface ControlPlaneRecord {
  version: 1;
  cluster: Cluster;
  /** A digest of each API object and token as it was last applied, by name. */
  applied: Record<string, string>;
  /** Those that were put on the Node. */
  taints?: Taint[];
}

export async function readRecord(files: Files): Promise<ControlPlaneRecord | undefined> {
  const text = await files.read(CONTROL_PLANE_FILE);
  if (text === undefined) return undefined;
  const record = parseJson(text);
  const isWhole = dig(record, 'version') === 1 && isFields(dig(record, 'cluster')) && isFields(dig(record, 'applied'));
  if (isWhole) return record as ControlPlaneRecord;
  throw new NodebootError(
    'STATE_UNREADABLE',
    `${CONTROL_PLANE_FILE} is damaged, or was written by a newer nodeboot`,
    'Use that newer nodeboot, or remove the file and run the command again.',
  );
}

export async function saveRecord(files: Files, transaction: Transaction, record: ControlPlaneRecord): Promise<void> {
  await transaction.apply(
    await diffFiles(files, [{ path: CONTROL_PLANE_FILE, content: stateText(record), secret: true }]),
  );
}
