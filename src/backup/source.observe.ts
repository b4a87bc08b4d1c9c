import type { Run } from '../engine/run.ts';
import type { PrivateCopy } from '../host/private-copy.ts';
import { readPipe } from '../host/read-pipe.ts';
import { NodebootError } from '../support/errors.ts';
import { STREAM } from './stream.ts';

/** Where the bytes of a backup come from. The keys are in a function, so that no record or result can hold them. */
export interface Source {
  /** The file's path, or "standard input". */
  path: string;
  /** Of a file. */
  modifiedAt?: number;
  read(run: Run): AsyncIterable<Buffer>;
  identities?: { path: string; keys(): string[] };
}

export interface GivenSource {
  file: string;
  identity?: string;
  /** Without one, standard input can be read only once. */
  copy?: PrivateCopy;
}

const HINT = "Name a file that 'nodeboot backup' wrote, or - for standard input.";

export async function findSource(run: Run, { file, identity, copy }: GivenSource): Promise<Source> {
  const source = file === STREAM ? standardInput(run, copy) : await fileSource(run, file);
  if (!identity) return source;
  const keys = await (await import('./age/identity.observe.ts')).readIdentities(run.host.files, identity);
  return { ...source, identities: { path: identity, keys: () => keys } };
}

async function fileSource(run: Run, path: string): Promise<Source> {
  const found = await run.host.target.stat(path);
  if (!found) throw new NodebootError('USAGE', `${path} does not exist`, HINT);
  if (found.type !== 'file') throw new NodebootError('BACKUP_INVALID', `${path} is not an ordinary file`, HINT);
  return { path, modifiedAt: found.modifiedAt, read: ({ host }) => host.target.readStream(path) };
}

function standardInput({ stdio }: Run, copy?: PrivateCopy): Source {
  const path = 'standard input';
  if (!stdio || stdio.stdin.isTTY)
    throw new NodebootError('USAGE', 'Nothing is piped to standard input', 'Pipe a backup in, or name its file.');
  let reads = 0;
  return {
    path,
    read({ signal }) {
      if (copy && reads++ > 0) return copy.replay();
      const parts = readPipe(stdio.stdin, path, signal);
      return copy ? copy.record(parts) : parts;
    },
  };
}
