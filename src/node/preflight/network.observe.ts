import type { Host } from '../../host/host.ts';
import { effectiveSetting } from '../../kubelet/configuration.render.ts';
import { type Finding, fail, pass, warn } from '../../support/findings.ts';
import type { CheckContext } from '../inputs.ts';

export async function checkPort({ system }: Host, port: number): Promise<Finding> {
  if (await system.isPortFree(port)) return pass(`Port-${port}`, `Port ${port} is free`);
  return fail(`Port-${port}`, `Port ${port} is in use`, `Stop the program that 'ss -ltnp sport = :${port}' shows.`);
}

export async function checkKubeletPorts({ host, node, flags, config }: CheckContext): Promise<Finding[]> {
  // The service's own kubelet gives its port up when it is restarted.
  if (node.service?.pid) return [];
  return [await checkPort(host, Number(effectiveSetting('port', flags, config)) || 10_250)];
}

export async function checkFirewalld({ host }: CheckContext): Promise<Finding[]> {
  const running =
    (await host.files.stat('/run/firewalld')) && (await (await host.initSystem())?.status('firewalld'))?.active;
  const hint = "Open the kubelet's port: 'firewall-cmd --permanent --add-port=10250/tcp'.";
  return running ? [warn('Firewalld', 'firewalld is running', hint)] : [];
}
