// RFC 6902 as kubeadm applies it. Its library is more lenient than the RFC, and its objects have fields that are empty.
import { type Operation, Pointer, applyPatch } from 'rfc6902';
import { type Fields, isFields } from '../support/data.ts';
import { cut } from '../support/text.ts';

/** `blanks` are the fields that kubeadm spells out though they say nothing. Throws an Error that says what is wrong. */
export function applyJsonPatch(object: Fields, operations: unknown, blanks: Fields): Fields {
  if (!Array.isArray(operations) || !operations.every((item) => isFields(item) && typeof item.path === 'string')) {
    throw new Error('a json patch is a list of operations, each with an op and a path');
  }
  // Parts of the object may be shared, and the library edits in place. The holder lets a patch replace the root.
  const holder = JSON.parse(JSON.stringify({ object })) as { object: Fields };
  for (const given of operations as Operation[]) {
    const pointer = (path: string, isNew = false): string => `/object${resolve(holder.object, path, blanks, isNew)}`;
    const from = 'from' in given ? { from: pointer(given.from) } : {};
    const path = pointer(given.path, ['add', 'move', 'copy'].includes(given.op));
    const operation = lenient(holder, { ...given, ...from, path });
    const [failure] = applyPatch(holder, operation);
    if (failure) throw new Error(`${given.op} ${cut(given.path, 200)}: ${CAUSES[failure.name] ?? 'no such operation'}`);
  }
  return holder.object;
}

const CAUSES: Record<string, string> = { MissingError: 'nothing is at that path', TestError: 'the value is another' };

/** Counts negative indices from the end, and puts into the object each blank field that the path goes through. */
function resolve(object: Fields, path: string, blanks: Fields, isNew: boolean): string {
  const [, ...keys] = Pointer.fromJSON(path).tokens;
  let value: unknown = object;
  let blank: unknown = blanks;
  const resolved = keys.map((given, index) => {
    const isLast = index === keys.length - 1;
    const length = Array.isArray(value) && /^-\d+$/.test(given) ? value.length + Number(isNew && isLast) : undefined;
    const key = length === undefined ? given : String(length + Number(given));
    if (length !== undefined && Number(key) < 0) throw new Error(`${cut(path, 200)}: the list is not that long`);
    blank = Array.isArray(blank) ? blank[0] : childOf(blank, key);
    if (isFields(value) && blank !== undefined) value[key] ??= isFields(blank) ? {} : blank;
    value = childOf(value, key);
    return key;
  });
  return new Pointer(['', ...resolved]).toString();
}

const childOf = (value: unknown, key: string): unknown =>
  value instanceof Object && Object.hasOwn(value, key) ? (value as Fields)[key] : undefined;

/** A key that a mapping lacks can be replaced, and is null. */
function lenient(holder: Fields, operation: Operation): Operation[] {
  const { parent, value } = Pointer.fromJSON(operation.path).evaluate(holder) as Record<'parent' | 'value', unknown>;
  if (!isFields(parent) || value !== undefined) return [operation];
  if (operation.op === 'replace') return [{ ...operation, op: 'add' }];
  return operation.op === 'test' && operation.value === null ? [] : [operation];
}
