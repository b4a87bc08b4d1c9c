import type { Kind } from '../../engine/resource.ts';
import { lastErrorLine } from '../../host/exec.ts';

// A module that is built into the kernel may have no entry in /sys/module, but shows in what it provides.
const PROVIDES: Record<string, string> = { br_netfilter: '/proc/sys/net/bridge' };

/** A module that is loaded now. It is never unloaded, and the file that loads it at boot is an ordinary file. */
export const kind: Kind = {
  scope: 'host',
  async compare({ id: name }, { host: { files, system } }) {
    // A container shares its host's kernel, and has no modules of its own to load.
    const isLoadable = await files.stat(`/lib/modules/${system.kernelRelease()}`);
    const isLoaded = await files.stat(PROVIDES[name] ?? `/sys/module/${name}`);
    return isLoadable && !isLoaded ? [{ action: 'load-module', target: name }] : [];
  },
  async apply({ id: name }, changes, { host, reporter }) {
    const result = await host.exec.run('modprobe', [name]);
    if (result.exitCode === 0) return changes;
    reporter.warn(
      `Cannot load the kernel module ${name}, which pods may need: ${lastErrorLine(result)}`,
      'HOST_INCOMPLETE',
    );
    return [];
  },
};
