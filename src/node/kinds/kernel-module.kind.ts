import type { Kind } from '../../engine/resource.ts';
import { lastErrorLine } from '../../host/exec.ts';
import { needsLoading } from '../preflight/modules.observe.ts';

/** A module that is loaded now. It is never unloaded, and the file that loads it at boot is an ordinary file. */
export const kind: Kind = {
  scope: 'host',
  compare: async ({ id: name }, { host }) =>
    (await needsLoading(host, name)) ? [{ action: 'load-module', target: name }] : [],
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
