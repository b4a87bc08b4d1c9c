import type { Host } from '../../host/host.ts';
import { KERNEL_MODULES } from '../../kubelet/kernel-settings.render.ts';
import { type Finding, fail } from '../../support/findings.ts';
import type { CheckContext } from '../inputs.ts';

/** Cloud images of Rocky, Alma and RHEL 10 come without the package that has the bridge's and the firewall's modules. */
export async function checkKernelModules({ host }: CheckContext): Promise<Finding[]> {
  const release = host.system.kernelRelease();
  const missing: string[] = [];
  for (const name of KERNEL_MODULES) {
    if (!(await needsLoading(host, name))) continue;
    const { exitCode, stderr } = await host.exec.run('modprobe', ['--dry-run', name]);
    if (exitCode && stderr.includes('not found')) missing.push(name);
  }
  if (missing.length === 0) return [];
  const hint = /\.(el|fc)\d/.test(release)
    ? `Run 'dnf install kernel-modules-extra-${release}'.`
    : `Install the modules of that kernel, on Ubuntu as linux-modules-extra-${release}.`;
  return [fail('KernelModules', `The kernel ${release} lacks ${missing.join(' and ')}, which pods need`, hint)];
}

// A module that is built into the kernel may have no entry in /sys/module, but shows in what it provides.
const PROVIDES: Record<string, string> = { br_netfilter: '/proc/sys/net/bridge' };

export async function needsLoading({ files, system }: Host, name: string): Promise<boolean> {
  // A container shares its host's kernel, and has no modules of its own to load.
  const isLoadable = await files.stat(`/lib/modules/${system.kernelRelease()}`);
  return !!isLoadable && !(await files.stat(PROVIDES[name] ?? `/sys/module/${name}`));
}
