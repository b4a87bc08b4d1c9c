// Whether a host can hold and run its software, which is found out before anything is downloaded.
import { dirname } from 'node:path';
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { findMountOf, isNoexec } from '../host/mounts.observe.ts';
import { formatSize } from '../support/text.ts';
import { type Bundle, unfitBundle } from './bundle/read.observe.ts';
import { type Obstacle, refuseObstacles } from './installed.observe.ts';
import type { Release, Software } from './software.ts';
import { findLinkFolder, isStored } from './store.observe.ts';
import { storeOf } from './store.ts';

/** Marks a containerd that is to be downloaded as static, where upstream's usual build would not start. */
export async function chooseBuilds(host: Host, releases: Release[], bundle: Bundle | undefined): Promise<Release[]> {
  const containerd = (await findMissing(host.target, releases)).find(({ name }) => name === 'containerd');
  // Below --root, it runs once on the builder too.
  const roots = containerd ? [...new Set([host.target, host.files])] : [];
  if (!(await Promise.all(roots.map(hasOldGlibc))).includes(true)) return releases;
  if (bundle && !bundle.index.releases.some(({ isStatic }) => isStatic)) {
    const message = `This host's glibc is older than 2.35, and the bundle ${bundle.name} has no static containerd`;
    throw unfitBundle(message, "Make the bundle again, or install the distribution's containerd.");
  }
  return releases.map((release) => (release === containerd ? { ...release, isStatic: true } : release));
}

const LIBC_FOLDERS = ['/lib/x86_64-linux-gnu', '/lib/aarch64-linux-gnu', '/lib64'];

/** The library names each version whose programs it can run. Reading it also works for an image that is not running. */
async function hasOldGlibc(files: Files): Promise<boolean> {
  for (const folder of LIBC_FOLDERS) {
    const libc = await files.readBytes(`${folder}/libc.so.6`, Infinity);
    if (libc) return !libc.includes('GLIBC_2.35');
  }
  return false;
}

// In MiB: less than any release has had, so that a host which would do is never refused.
const LEAST_SIZES: Record<Software, number> = { kubelet: 50, kubectl: 40, containerd: 50, runc: 8, cni: 60 };

/** Throws if a release that is to be downloaded could not be stored, linked or started. */
export async function requireRoom({ target }: Host, releases: Release[]): Promise<void> {
  const obstacles = new Map<string, Obstacle>();
  const add = (message: string, hint: string): unknown => obstacles.set(message, { message, hint });
  const needed = new Map<string | undefined, { folder: string; bytes: number }>();
  for (const { name } of await findMissing(target, releases)) {
    const store = storeOf(name);
    const mount = await findMountOf(target, store);
    for (const folder of [dirname(store), await findLinkFolder(target, name)])
      if ((await target.diskState(folder)) === 'read-only')
        add(`${folder} is on a read-only file system`, 'Mount a writable one there.');
    if (await isNoexec(target, store))
      add(`${mount ?? '/'} is mounted noexec, so no program could start`, `Mount it, or ${store} alone, with exec.`);
    const { folder, bytes } = needed.get(mount) ?? { folder: store, bytes: 0 };
    needed.set(mount, { folder, bytes: bytes + LEAST_SIZES[name] * 2 ** 20 });
  }
  for (const { folder, bytes } of needed.values()) {
    const { free, total } = (await target.diskUsage(folder)).bytes;
    if (total > 0 && free < bytes)
      add(
        `The software needs over ${formatSize(bytes)} in ${folder}, which has ${formatSize(free)} free`,
        'Free some space there.',
      );
  }
  refuseObstacles([...obstacles.values()]);
}

/** An image is labelled when its own policy is loaded, and not by the builder's. */
export const hasSelinux = async ({ target }: Host): Promise<boolean> =>
  (await target.stat('/sys/fs/selinux/enforce')) !== undefined;

async function findMissing(files: Files, releases: Release[]): Promise<Release[]> {
  const stored = await Promise.all(releases.map((release) => isStored(files, release)));
  return releases.filter((_, index) => !stored[index]);
}
