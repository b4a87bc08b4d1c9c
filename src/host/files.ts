import { basename, dirname, join } from 'node:path';
import fs from 'fs-extra';
import { NodebootError, errnoOf, messageOf } from '../support/errors.ts';
import { mountsBelow } from './mounts.observe.ts';

export interface FileInfo {
  type: 'file' | 'folder' | 'link' | 'socket' | 'other';
  mode: number;
  modifiedAt: number;
  size: number;
}

/** A file system that does not count its bytes or inodes has a total of zero. */
export type DiskUsage = Record<'bytes' | 'inodes', { free: number; total: number }>;

/**
 * A file system seen from a root folder. Readers give undefined for what is absent; other failures are FILE_ERROR.
 * A reader's `signal` ends the wait for a pipe. An ordinary file is read all the same, as an undo needs.
 */
export interface Files {
  readonly root: string;
  read(path: string, signal?: AbortSignal): Promise<string | undefined>;
  /** At most `limit` bytes. */
  readBytes(path: string, limit: number, signal?: AbortSignal): Promise<Buffer | undefined>;
  /** For content that may not fit in memory. An absent file is an error. */
  readStream(path: string, signal?: AbortSignal): AsyncIterable<Buffer>;
  readLink(path: string): Promise<string | undefined>;
  /** The path with every symbolic link followed. */
  realPath(path: string): Promise<string | undefined>;
  stat(path: string): Promise<FileInfo | undefined>;
  /** As `stat`, but of a symbolic link itself. */
  lstat(path: string): Promise<FileInfo | undefined>;
  /** Sorted names; none when the folder is absent. */
  list(folder: string): Promise<string[]>;
  /** Of the file system that holds a path, or would hold it. */
  diskState(path: string): Promise<'writable' | 'read-only' | 'full' | undefined>;
  freeBytes(path: string): Promise<number>;
  diskUsage(path: string): Promise<DiskUsage>;

  /** Replaces a file in one step. It is on the disk when this resolves, unless `sync` is false. */
  write(path: string, content: string, mode: number, options?: { sync?: boolean }): Promise<void>;
  /** As `write`, for content that may not fit in memory. If `parts` throws, nothing is written. */
  writeStream(path: string, parts: AsyncIterable<Buffer>, mode: number): Promise<void>;
  /** Writes in place, which is the only way for a file of /proc. */
  overwrite(path: string, content: string): Promise<void>;
  /** Replaces `path` with a symbolic link in one step. */
  link(path: string, to: string): Promise<void>;
  /** Gives a file a second name, which keeps its content, owner and mode and takes no space. */
  duplicate(path: string, copy: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Makes a folder with `mode` and its parents with 0755. A folder that exists keeps its mode. */
  makeFolder(path: string, mode: number): Promise<void>;
  /** Removes a file, a link or an empty folder, and says whether the path is now free. */
  remove(path: string): Promise<boolean>;
  /** Removes a whole tree, or throws MOUNT_BUSY and removes nothing if anything is mounted in it. */
  removeTree(path: string): Promise<void>;
}

/** Where `write` and `link` prepare a file. The kubelet, systemd and sysctl all pass over names that begin with a dot. */
export const draftPathOf = (path: string): string => join(dirname(path), `.${basename(path)}.nodeboot-new`);

export function createFiles(root = '/'): Files {
  const inside = (path: string): string => (root === '/' ? path : root + resolveInRoot(root, path));
  const entry = (path: string): string => (root === '/' ? path : join(inside(dirname(path)), basename(path)));
  const shown = (path: string): string => (root === '/' ? path : root + path);

  // These files are small and local, and a trip to the thread pool costs more than reading one.
  const look = <T>(path: string, action: () => T | Promise<T>): Promise<T | undefined> =>
    guard('read', shown(path), action, ['ENOENT', 'ENOTDIR', 'ESRCH']);
  // Most of the paths that a run tries are absent, and an exception costs more than a look.
  const ifThere = <T>(path: string, read: (file: string, info: fs.Stats) => T): T | undefined => {
    const file = inside(path);
    const info = fs.statSync(file, { throwIfNoEntry: false });
    return info && read(file, info);
  };
  const change = async (verb: string, path: string, action: () => unknown): Promise<void> => {
    await guard(verb, shown(path), action, []);
  };
  const diskUsage: Files['diskUsage'] = async (path) =>
    (await guard('read', shown(path), () => usageOf(inside(path)), []))!;
  const replace = (path: string, sync: boolean, prepare: (draft: string) => unknown): Promise<void> =>
    change('write', path, async () => {
      const final = entry(path);
      const draft = draftPathOf(final);
      try {
        fs.rmSync(draft, { force: true });
        await prepare(draft);
        fs.renameSync(draft, final);
      } catch (error) {
        await fs.unlink(draft).catch(() => {});
        throw error;
      }
      if (sync) await syncFolderOf(final);
    });
  const writeParts = (
    path: string,
    content: string | AsyncIterable<Buffer>,
    mode: number,
    sync: boolean,
  ): Promise<void> =>
    replace(path, sync, async (draft) => {
      const descriptor = fs.openSync(draft, 'wx', mode);
      try {
        fs.fchmodSync(descriptor, mode);
        if (typeof content === 'string') fs.writeFileSync(descriptor, content);
        else await (await import('./write-stream.ts')).writeStreamTo(descriptor, content);
        if (sync) await fs.fsync(descriptor);
      } finally {
        fs.closeSync(descriptor);
      }
    });

  return {
    root,
    read: (path, signal) =>
      look(path, () =>
        ifThere(path, (file, info) =>
          isPipe(info) ? readAtMost(partsOf(file, info, signal), Infinity).then(String) : fs.readFileSync(file, 'utf8'),
        ),
      ),
    readBytes: (path, limit, signal) =>
      look(path, () => ifThere(path, (file, info) => readAtMost(partsOf(file, info, signal), limit))),
    async *readStream(path, signal) {
      try {
        yield* partsOf(inside(path), fs.statSync(inside(path)), signal, 2 ** 18);
      } catch (error) {
        throw error instanceof NodebootError ? error : fileError('read', shown(path), error);
      }
    },
    readLink: (path) => guard('read', shown(path), () => fs.readlinkSync(entry(path)), ['ENOENT', 'ENOTDIR', 'EINVAL']),
    realPath: (path) =>
      look(path, () => (root === '/' ? fs.realpathSync(path) : (fs.statSync(inside(path)), resolveInRoot(root, path)))),
    stat: (path) => look(path, () => infoOf(fs.statSync(inside(path), { throwIfNoEntry: false }))),
    lstat: (path) => look(path, () => infoOf(fs.lstatSync(entry(path), { throwIfNoEntry: false }))),
    list: async (folder) => (await look(folder, () => ifThere(folder, (found) => fs.readdirSync(found).sort()))) ?? [],
    diskState: (path) => look(path, () => diskStateOf(inside(path))),
    freeBytes: async (path) => (await diskUsage(path)).bytes.free,
    diskUsage,

    write: (path, content, mode, { sync = true } = {}) => writeParts(path, content, mode, sync),
    writeStream: (path, parts, mode) => writeParts(path, parts, mode, true),
    overwrite: (path, content) => change('write', path, () => fs.writeFileSync(inside(path), content)),
    link: (path, to) => replace(path, true, (draft) => fs.symlinkSync(to, draft)),
    duplicate: (path, copy) =>
      change('back up', path, async () => {
        fs.linkSync(entry(path), entry(copy));
        await syncFolderOf(entry(copy));
      }),
    rename: (from, to) =>
      change('write', to, async () => {
        fs.renameSync(entry(from), entry(to));
        await syncFolderOf(entry(to));
      }),
    makeFolder: (path, mode) => change('create', path, () => makeFolder(inside(path), mode)),
    async remove(path) {
      const removal = (): boolean => {
        const info = fs.lstatSync(entry(path), { throwIfNoEntry: false });
        if (info) (info.isDirectory() ? fs.rmdirSync : fs.unlinkSync)(entry(path));
        return true;
      };
      return (await guard('remove', shown(path), removal, ['ENOTEMPTY', 'EBUSY', 'ENOTDIR'])) ?? false;
    },
    removeTree: (path) => change('remove', path, () => removeTree(entry(path))),
  };
}

const isPipe = (info: fs.Stats): boolean => info.isFIFO() || info.isCharacterDevice();

async function* partsOf(
  file: string,
  info: fs.Stats,
  signal?: AbortSignal,
  highWaterMark?: number,
): AsyncIterable<Buffer> {
  if (!isPipe(info)) return void (yield* fs.createReadStream(file, { highWaterMark }));
  const { openPipe, readPipe } = await import('./read-pipe.ts');
  yield* readPipe(openPipe(file, info.isFIFO()), file, signal);
}

/** The same files, whose readers stop waiting for a pipe when the signal aborts. */
export function readingUntil(files: Files, until: AbortSignal): Files {
  const readers: Partial<Files> = {
    read: (path, signal = until) => files.read(path, signal),
    readBytes: (path, limit, signal = until) => files.readBytes(path, limit, signal),
    readStream: (path, signal = until) => files.readStream(path, signal),
  };
  // A library's own adapter may be an instance of a class, which a copy would lose the methods of.
  return new Proxy(files, { get: (_, key): unknown => Reflect.get(readers, key) ?? Reflect.get(files, key) });
}

export async function readAtMost(stream: AsyncIterable<Buffer>, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size >= limit) break;
  }
  return Buffer.concat(chunks).subarray(0, limit);
}

const CAUSES: Record<string, [cause: string, hint: string]> = {
  ENOSPC: ['the disk is full', "Free some space or inodes there; 'df -h' and 'df -i' show which."],
  EDQUOT: ['the disk quota is used up', 'Free some space there.'],
  EROFS: ['the file system is read-only', 'Mount it read-write.'],
  EACCES: ['permission denied', 'Run nodeboot as root, or write elsewhere with --root DIR.'],
  EPERM: ['not permitted', "Run nodeboot as root, and check for an immutable flag with 'lsattr'."],
  EISDIR: ['it is a folder', 'Move that folder away.'],
  ENOTDIR: ['a part of the path is not a folder', 'Move that file away.'],
  EEXIST: ['a file is in the way', 'Move that file away.'],
};

type Action<T> = () => T | Promise<T>;

async function guard<T>(verb: string, path: string, action: Action<T>, harmless: string[]): Promise<T | undefined> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof NodebootError) throw error;
    if (harmless.includes(errnoOf(error) ?? '')) return undefined;
    throw fileError(verb, path, error);
  }
}

function fileError(verb: string, path: string, error: unknown): NodebootError {
  const [cause, hint] = CAUSES[errnoOf(error) ?? ''] ?? [messageOf(error), 'Check that path and its file system.'];
  return new NodebootError('FILE_ERROR', `Cannot ${verb} ${path}: ${cause}`, hint, { cause: error });
}

/** Follows links as a process confined to `root` would, so that an absolute link in an image cannot lead out of it. */
function resolveInRoot(root: string, path: string): string {
  const remaining = path.split('/');
  const resolved: string[] = [];
  for (let links = 0, part = remaining.shift(); part !== undefined; part = remaining.shift()) {
    if (part === '..') resolved.pop();
    if (['', '.', '..'].includes(part)) continue;
    const next = [root, ...resolved, part].join('/');
    if (!fs.lstatSync(next, { throwIfNoEntry: false })?.isSymbolicLink()) {
      resolved.push(part);
      continue;
    }
    if (++links > 40) throw new Error('too many levels of symbolic links');
    const to = fs.readlinkSync(next);
    if (to.startsWith('/')) resolved.length = 0;
    remaining.unshift(...to.split('/'));
  }
  return `/${resolved.join('/')}`;
}

function diskStateOf(path: string): 'writable' | 'read-only' | 'full' {
  if (!fs.existsSync(path)) return diskStateOf(dirname(path));
  try {
    fs.accessSync(path, fs.constants.W_OK);
  } catch (error) {
    if (errnoOf(error) === 'EROFS') return 'read-only';
  }
  const { blocks, bfree, files, ffree } = fs.statfsSync(path);
  return (blocks > 0 && bfree === 0) || (files > 0 && ffree === 0) ? 'full' : 'writable';
}

// The kubelet's own measure. systeminformation's fsSize() has no inodes, and leaves some file systems out.
function usageOf(path: string): DiskUsage {
  if (!fs.existsSync(path)) return usageOf(dirname(path));
  const { bavail, blocks, bsize, ffree, files } = fs.statfsSync(path);
  return { bytes: { free: bavail * bsize, total: blocks * bsize }, inodes: { free: ffree, total: files } };
}

function makeFolder(path: string, mode: number): void {
  if (fs.statSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
  makeFolder(dirname(path), 0o755);
  try {
    fs.mkdirSync(path, mode);
    fs.chmodSync(path, mode);
  } catch (error) {
    // Another run may have got there first.
    if (!fs.statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw error;
  }
}

/** A mount in the tree is somebody's volume, and a recursive removal would empty it. */
async function removeTree(path: string): Promise<void> {
  if (!fs.lstatSync(path, { throwIfNoEntry: false })) return;
  const real = join(await fs.realpath(dirname(path)), basename(path));
  const [mount] = mountsBelow(await fs.readFile('/proc/self/mountinfo', 'utf8'), real);
  if (mount) throw new NodebootError('MOUNT_BUSY', `${mount} is a mount point`, 'Unmount it, then try again.');
  await fs.remove(real);
}

async function syncFolderOf(path: string): Promise<void> {
  const descriptor = fs.openSync(dirname(path), 'r');
  try {
    await fs.fsync(descriptor);
  } catch (error) {
    // Some network and FUSE file systems cannot sync a folder.
    if (errnoOf(error) !== 'EINVAL') throw error;
  } finally {
    fs.closeSync(descriptor);
  }
}

const { S_IFREG, S_IFDIR, S_IFLNK, S_IFSOCK } = fs.constants;
const TYPES = { [S_IFREG]: 'file', [S_IFDIR]: 'folder', [S_IFLNK]: 'link', [S_IFSOCK]: 'socket' } as const;

function infoOf(stats: fs.Stats | undefined): FileInfo | undefined {
  if (!stats) return undefined;
  const type = TYPES[stats.mode & fs.constants.S_IFMT] ?? 'other';
  return { type, mode: stats.mode & 0o7777, modifiedAt: stats.mtimeMs, size: stats.size };
}
