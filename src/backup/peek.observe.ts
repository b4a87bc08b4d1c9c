// What the first bytes of a file say. It needs no key, and does not show that the file is whole.
import { type Files, readAtMost } from '../host/files.ts';
import { pinsOf } from '../pki/inspect.ts';
import { parseJson } from '../support/data.ts';
import { allow, hasCode } from '../support/errors.ts';
import { PKI_FOLDER } from '../support/paths.ts';
import { HEAD_BYTES, isEncrypted } from './age/header.ts';
import * as format from './format.ts';
import { type BackupLabel, labelIn, labelOf } from './label.ts';

export async function looksLikeBackup(files: Files, path: string): Promise<boolean> {
  const head = await headOf(files, path);
  return format.isArchive(head) || (isEncrypted(head) && !!labelIn(head));
}

/** Undefined for a file that is no backup, and for one that cannot be read. */
export async function peekLabel(files: Files, path: string): Promise<BackupLabel | undefined> {
  const head = (await files.lstat(path))?.type === 'file' && (await headOf(files, path).catch(unreadable));
  if (!head) return;
  if (isEncrypted(head)) return labelIn(head);
  if (!format.isArchive(head)) return;
  const read = async (name: string): Promise<string> => (await readEntry(files, path, name).catch(unreadable)) ?? '';
  const index = parseJson(await read(format.INDEX_ENTRY)) as format.BackupIndex;
  if (format.findDamagedField(index) !== undefined) return;
  // The first backups did not have their CA's pins in the index. The CA is among their first files.
  const ca = format.entryOf(`${index.record.cluster.certificatesDir ?? PKI_FOLDER}/ca.crt`);
  return labelOf({ ...index, caPins: index.caPins ?? pinsOf(await read(ca)) });
}

const headOf = async (files: Files, path: string): Promise<Buffer> =>
  (await files.readBytes(path, HEAD_BYTES)) ?? Buffer.alloc(0);

const unreadable = allow((error) => hasCode(error, 'FILE_ERROR') || hasCode(error, 'DOWNLOAD_INVALID'));

async function readEntry(files: Files, path: string, wanted: string): Promise<string | undefined> {
  for await (const { name, content } of format.entriesOf(files.readStream(path), path))
    if (name === wanted) return (await readAtMost(content, format.MAX_FILE_BYTES)).toString();
}
