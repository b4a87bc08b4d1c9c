// Gives a machine of the fake world a containerd with its process, its programs and a pod network.
export const NETWORK = '/etc/cni/net.d/10-pods.conflist';
export const CONFIG = '/etc/containerd/config.toml';
export const SHIM = '/usr/bin/containerd-shim-runc-v2';

const PROGRAM = '#!/bin/sh\n';
const prints = (stdout) => () => ({ exitCode: 0, stdout });
const plugin = (args, { env }) =>
  env?.CNI_COMMAND === 'VERSION'
    ? { exitCode: 0, stdout: JSON.stringify({ supportedVersions: ['0.4.0', '1.0.0'] }) }
    : { exitCode: 0, stderr: 'CNI protocol versions supported: 0.4.0, 1.0.0' };

export function withContainerd(machine) {
  const plugins = ['bridge', 'host-local', 'loopback'].map((name) => [`/opt/cni/bin/${name}`, plugin]);
  Object.assign(machine.executables, Object.fromEntries(plugins), {
    '/usr/bin/containerd': prints('containerd v1.7.24'),
    [SHIM]: prints('containerd-shim-runc-v2:'),
    '/usr/sbin/runc': prints('runc version 1.1.15'),
    '/usr/sbin/iptables': prints('iptables v1.8.11'),
  });
  const process = machine.startProcess('/usr/bin/containerd');
  machine.services.containerd = { active: true, pid: process.pid, process, log: [] };
  const ipam = { type: 'host-local', ranges: [[{ subnet: '10.244.1.0/29' }]] };
  machine.write({
    ...Object.fromEntries(Object.keys(machine.executables).map((path) => [path, PROGRAM])),
    [`/proc/${process.pid}/environ`]: 'LANG=C\0PATH=/usr/sbin:/usr/bin\0',
    [CONFIG]: 'version = 2\n',
    [NETWORK]: JSON.stringify({ cniVersion: '1.0.0', name: 'pods', plugins: [{ type: 'bridge', ipMasq: true, ipam }] }),
  });
  machine.runtimeConfig = {
    containerd: {
      defaultRuntimeName: 'runc',
      runtimes: { runc: { runtimeType: 'io.containerd.runc.v2', options: { SystemdCgroup: true } } },
    },
    cni: { binDir: '/opt/cni/bin', confDir: '/etc/cni/net.d' },
    sandboxImage: 'registry.k8s.io/pause:3.10.1',
    containerdRootDir: '/data/containerd',
  };
  return machine;
}
