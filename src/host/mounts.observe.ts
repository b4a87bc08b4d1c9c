import { basename, dirname, join, resolve } from 'node:path';

/** As much of the file adapter as is read here. That adapter itself uses this module. */
type Files = Record<'read' | 'readLink' | 'realPath', (path: string) => Promise<string | undefined>> & {
  list(folder: string): Promise<string[]>;
};

/** The mount points in /proc/self/mountinfo, in the order in which they were mounted. */
export function parseMountPoints(mountinfo: string): string[] {
  return mountinfo.split('\n').flatMap((line) => {
    const path = line.split(' ')[4];
    if (!path?.startsWith('/')) return [];
    return [unescaped(path)];
  });
}

// A space, tab, newline or backslash in a path is written as three octal digits.
const unescaped = (path: string): string =>
  path.replaceAll(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(parseInt(code, 8)));

/** The mount points at or below a real path, in an order in which they can be unmounted. */
export const mountsBelow = (mountinfo: string, path: string): string[] =>
  parseMountPoints(mountinfo)
    .filter((mount) => mount === path || mount.startsWith(`${path}/`))
    .reverse();

/** Undefined where the kernel does not say, as below --root. */
export async function readMountPoints(files: Files): Promise<string[] | undefined> {
  const mountinfo = await files.read('/proc/self/mountinfo');
  return mountinfo ? parseMountPoints(mountinfo) : undefined;
}

/** The mount point that holds a path, unless that is the root. With `isDeclared`, only one that a boot makes counts. */
export async function findMountOf(files: Files, path: string, isDeclared = false): Promise<string | undefined> {
  const present = (await readMountPoints(files)) ?? [];
  const declared = isDeclared && (await readDeclaredMounts(files));
  return deepest(declared ? present.filter((mount) => declared.includes(mount)) : present, await resolved(files, path));
}

/** Whether the mount that holds a path lets no program start. */
export async function isNoexec(files: Files, path: string): Promise<boolean> {
  const mount = (await findMountOf(files, path)) ?? '/';
  const lines = ((await files.read('/proc/self/mountinfo')) ?? '').split('\n');
  const options = lines.findLast((line) => parseMountPoints(line)[0] === mount)?.split(' ')[5];
  return !!options?.split(',').includes('noexec');
}

/** The mount point that /etc/fstab or an enabled mount unit names for a path, if nothing is mounted there. */
export async function findAbsentMount(files: Files, path: string): Promise<string | undefined> {
  const present = await readMountPoints(files);
  const absent = (await readDeclaredMounts(files)).filter((mount) => present?.includes(mount) === false);
  return deepest(absent, await resolved(files, path));
}

const deepest = (mounts: string[], path: string): string | undefined =>
  mounts.filter((mount) => `${path}/`.startsWith(`${mount}/`)).sort((a, b) => b.length - a.length)[0];

const UNITS = '/etc/systemd/system';

async function readDeclaredMounts(files: Files): Promise<string[]> {
  const points = ((await files.read('/etc/fstab')) ?? '').split('\n').flatMap((line) => {
    const [source = '', point = '', , options = ''] = line.trim().split(/\s+/);
    const isAtBoot = !source.startsWith('#') && point.startsWith('/') && !options.split(',').includes('noauto');
    return isAtBoot ? unescaped(point) : [];
  });
  for (const folder of ['local-fs', 'remote-fs', 'multi-user'].map((target) => `${UNITS}/${target}.target.wants`)) {
    for (const name of (await files.list(folder)).filter((unit) => unit.endsWith('.mount')))
      points.push(...(/^Where=(\/.*)/m.exec((await files.read(`${folder}/${name}`)) ?? '')?.slice(1) ?? []));
  }
  return Promise.all(points.map((point) => resolved(files, resolve(point.trim()))));
}

/** With its links followed, also where they lead into a mount that is absent. */
async function resolved(files: Files, path: string, linksLeft = 8): Promise<string> {
  const real = path === '/' ? path : await files.realPath(path);
  if (real) return real;
  const folder = await resolved(files, dirname(path), linksLeft);
  const to = await files.readLink(path);
  return to && linksLeft > 0 ? resolved(files, resolve(folder, to), linksLeft - 1) : join(folder, basename(path));
}
