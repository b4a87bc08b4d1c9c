import type { Host } from '../host/host.ts';
import { excerpt } from '../support/text.ts';

// Debian's and Ubuntu's packages leave the first, and SUSE's the second.
const MARKS = ['/run/reboot-required', '/run/reboot-needed'];
const KERNELS = '/lib/modules';

/** Whatever changes the answer changes one of these. */
export const REBOOT_SIGNS = [...MARKS, KERNELS];

/** Why this host needs a reboot, if it does. */
export async function findRebootReason({ files, system }: Host): Promise<string | undefined> {
  for (const mark of MARKS) if (await files.stat(mark)) return `${mark} exists`;
  // Other distributions leave no mark, but each kernel has a folder there. A folder that dkms left has no modules.dep.
  const bootedAt = (await system.process(1))?.startedAt ?? Infinity;
  const isNewer = (release: string): boolean =>
    release.localeCompare(system.kernelRelease(), 'en', { numeric: true }) > 0;
  for (const release of (await files.list(KERNELS)).filter(isNewer)) {
    const installedAt = (await files.stat(`${KERNELS}/${release}/modules.dep`))?.modifiedAt ?? 0;
    if (installedAt > bootedAt) return `the kernel ${excerpt(release, 100)} was installed after the boot`;
  }
  return undefined;
}
