import type { Files } from '../../host/files.ts';
import { effectiveSwitch } from '../../kubelet/configuration.render.ts';
import { minorOf } from '../../kubelet/version.ts';
import { type Finding, fail, pass, unknown, warn } from '../../support/findings.ts';
import type { CheckContext } from '../inputs.ts';

const CHECK = 'SystemVerification';

export async function checkSystemVerification(context: CheckContext): Promise<Finding[]> {
  const { host, kubeletVersion, flags, config, configIsFinal } = context;
  const { version, controllers } = await readCgroups(host.files);
  if (controllers.length === 0) return [unknown(CHECK, 'No cgroup controller is visible')];
  const findings: Finding[] = [];

  const needed = ['cpu', 'cpuset', 'memory', 'pids', ...(version === 1 ? ['cpuacct', 'devices', 'freezer'] : [])];
  const missing = needed.filter((name) => !controllers.includes(name));
  if (missing.length > 0) {
    const hint = `Add ${missing.map((name) => `cgroup_enable=${name}`).join(' ')} to the kernel's command line, and reboot.`;
    findings.push(fail(CHECK, `These cgroup controllers are off: ${missing.join(', ')}`, hint));
  }

  const failCgroupV1 = effectiveSwitch('fail-cgroupv1', flags, config);
  if (version === 1 && (failCgroupV1 ?? minorOf(kubeletVersion) >= 35)) {
    const message = `This host uses cgroup v1, on which kubelet ${kubeletVersion} exits`;
    const hint = 'Boot with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false in a KubeletConfiguration.';
    if (configIsFinal || failCgroupV1) findings.push(fail(CHECK, message, hint));
    else findings.push(unknown(CHECK, `${message}, unless the cluster's config allows it`, hint));
  }

  // Enterprise kernels keep an old number and carry what the kubelet needs, so this is no failure.
  const release = host.system.kernelRelease();
  const [major = 0, minor = 0] = release.split('.').map((part) => Number.parseInt(part));
  if (minorOf(kubeletVersion) >= 32 && major * 100 + minor < 504) {
    findings.push(
      warn(CHECK, `The kernel ${release} is older than 5.4`, 'Upgrade it if the kubelet or pods fail to start.'),
    );
  }
  return findings.length > 0 ? findings : [pass(CHECK, `Kernel ${release}, cgroup v${version}`)];
}

async function readCgroups(files: Files): Promise<{ version: 1 | 2; controllers: string[] }> {
  const unified = await files.read('/sys/fs/cgroup/cgroup.controllers');
  if (unified !== undefined) return { version: 2, controllers: unified.split(/\s+/).filter(Boolean) };
  const rows = ((await files.read('/proc/cgroups')) ?? '').split('\n').map((line) => line.split('\t'));
  return { version: 1, controllers: rows.filter((row) => row[3] === '1').map(([name = '']) => name) };
}
