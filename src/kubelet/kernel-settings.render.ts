import { WRITTEN_BY_NODEBOOT } from './configuration.render.ts';

export const KERNEL_MODULES = ['br_netfilter', 'overlay'];

/** With protectKernelDefaults the kubelet exits unless it finds these, where it would otherwise set them itself. */
const PROTECTED_DEFAULTS = {
  'kernel.keys.root_maxbytes': '25000000',
  'kernel.keys.root_maxkeys': '1000000',
  'kernel.panic': '10',
  'kernel.panic_on_oops': '1',
  'vm.overcommit_memory': '1',
  'vm.panic_on_oom': '0',
};

export const sysctlsFor = (node: { ipv6: boolean; protectKernelDefaults: boolean }): Record<string, string> => ({
  'net.bridge.bridge-nf-call-ip6tables': '1',
  'net.bridge.bridge-nf-call-iptables': '1',
  'net.ipv4.ip_forward': '1',
  // IPv6 forwarding makes a host ignore router advertisements, so it is turned on only for a cluster that needs it.
  ...(node.ipv6 && { 'net.ipv6.conf.all.forwarding': '1', 'net.ipv6.conf.default.forwarding': '1' }),
  ...(node.protectKernelDefaults && PROTECTED_DEFAULTS),
});

export const renderSysctls = (sysctls: Record<string, string>): string =>
  WRITTEN_BY_NODEBOOT +
  Object.entries(sysctls)
    .map(([key, value]) => `${key} = ${value}\n`)
    .join('');

export const renderModules = (): string => WRITTEN_BY_NODEBOOT + KERNEL_MODULES.map((name) => `${name}\n`).join('');
