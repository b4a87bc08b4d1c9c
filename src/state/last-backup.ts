import type { Reader } from '../pki/kubeconfig.ts';
import { LAST_BACKUP_FILE } from '../support/paths.ts';

/** When the last sound backup was taken on this host, by any command. Zero if none is known. */
export const readLastBackup = async (files: Reader): Promise<number> =>
  Date.parse((await files.read(LAST_BACKUP_FILE))?.trim() ?? '') || 0;
