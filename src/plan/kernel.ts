import type { Host } from '../host/host.ts';
import type { Change } from './changes.ts';

export const sysctlPath = (key: string): string => `/proc/sys/${key.replaceAll('.', '/')}`;

// A module that is built into the kernel may have no entry in /sys/module, but shows in what it provides.
const PROVIDES: Record<string, string> = { br_netfilter: '/proc/sys/net/bridge' };

/** The modules to load and the sysctls to set now; the files that do the same at boot are ordinary files. */
export async function diffKernel(host: Host, modules: string[], sysctls: Record<string, string>): Promise<Change[]> {
  const changes: Change[] = [];
  // A container shares its host's kernel, and has no modules of its own to load.
  const loadable = await host.files.stat(`/lib/modules/${host.system.kernelRelease()}`);
  for (const name of loadable ? modules : []) {
    const present = await host.files.stat(PROVIDES[name] ?? `/sys/module/${name}`);
    if (!present) changes.push({ action: 'load-module', target: name });
  }
  const loading = changes.length > 0;
  for (const [key, value] of Object.entries(sysctls)) {
    const current = (await host.files.read(sysctlPath(key)))?.trim();
    if (current === undefined ? loading : current !== value) changes.push({ action: 'sysctl', target: key, value });
  }
  return changes;
}
