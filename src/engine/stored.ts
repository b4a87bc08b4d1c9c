import type * as z from 'zod/mini';
import type { Files } from '../host/files.ts';
import { dig, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';

/** One of the JSON files that nodeboot keeps on a host. */
export interface Format {
  /** The newest that this nodeboot knows. */
  version: number;
  /** Built only when there is a file to check, and as far as that file needs. */
  schema(value: unknown): z.ZodMiniType;
  /** What to do about a damaged one. */
  hint: string;
}

/** The file as it was stored, with any fields that the schema does not name. Undefined when there is none. */
export async function readStored<T>(files: Pick<Files, 'read'>, path: string, format: Format): Promise<T | undefined> {
  const text = await files.read(path);
  if (text === undefined) return undefined;
  const value = parseJson(text);
  const version = dig(value, 'version');
  if (typeof version === 'number' && version > format.version) {
    const message = `${path} has the format ${version}, from a newer nodeboot`;
    throw new NodebootError('STATE_UNREADABLE', message, 'Use that newer nodeboot.');
  }
  const [issue] = format.schema(value).safeParse(value).error?.issues ?? [];
  if (issue) throw damaged(path, issue.path.join('.'), format);
  return value as T;
}

export const damaged = (path: string, field: string, { hint }: Format): NodebootError =>
  new NodebootError('STATE_UNREADABLE', `${path} is damaged${field && ` at ${field}`}`, hint);
