import type { Run } from '../../engine/run.ts';
import type { Host } from '../../host/host.ts';
import type { ServiceStatus } from '../../host/init-system.ts';
import type { Detected } from '../../kubelet/facts.ts';
import { normalizeNodeName } from '../../kubelet/node-name.ts';
import { detectRuntime } from '../../runtime/runtime.observe.ts';
import { type Fact, type Finding, STATED_DEFAULT, fail } from '../../support/findings.ts';
import type { Installing, NodeRequest } from '../inputs.ts';
import { detectKubelet } from './kubelet.observe.ts';
import { detectNodeIp } from './node-ip.observe.ts';
import { detectResolver } from './resolver.observe.ts';

/** The running host, as far as it bears on the kubelet. */
export interface DetectedHost extends Detected {
  service?: ServiceStatus;
}

/** Detects, all at once, whatever the request does not give, and puts the facts into the run's result. */
export function detectHost(run: Run, { spec: { given }, isLive, installing }: NodeRequest): Promise<DetectedHost> {
  const { host } = run;
  return run.timed('detect', async () => {
    const nodeName = detectNodeName(host, given.nodeName);
    const kubelet = detectKubelet(host, given.kubeletVersion);
    const version = async (): Promise<string> => (await kubelet).facts.kubeletVersion.value;
    const [init, binary, runtime, resolver, service] = await Promise.all([
      detectInitSystem(host),
      kubelet,
      detectRuntime(host, given, version, isLive),
      detectResolver(host, given.resolvConf),
      isLive ? kubeletService(run) : undefined,
    ]);
    const nodeIp = detectNodeIp(host, given.nodeIp);
    const names = { hostname: { value: host.system.hostname(), source: 'the kernel' }, nodeName };
    const present = {
      facts: { ...names, ...init.facts, ...binary.facts, ...runtime.facts, ...resolver.facts, ...nodeIp.facts },
      findings: [init, binary, runtime, resolver, nodeIp].flatMap(({ findings }) => findings),
    };
    const { facts, findings } = afterInstall(present, installing);
    Object.assign(run.result, { nodeName: nodeName.value, facts });
    for (const [name, fact] of Object.entries(facts))
      if (fact) run.reporter.debug(`${name}: ${fact.value} (${fact.source})`);
    return { facts, findings, service };
  });
}

export function detectNodeName({ system }: Host, given: Fact | undefined): Fact {
  return given ?? { value: normalizeNodeName(system.hostname(), 'the hostname'), source: 'hostname' };
}

/** The host as it will be after the run's install. Findings about the software that the install replaces are dropped. */
export function afterInstall<T extends { facts: object; findings: Finding[] }>(host: T, installing?: Installing): T {
  const { facts = {} } = installing ?? {};
  const replaced = [facts.kubeletPath ? ['KubeletVersion'] : [], facts.criSocket ? ['CRI', 'CgroupDriver'] : []].flat();
  const findings = host.findings.filter(({ check }) => !replaced.includes(check));
  return { ...host, facts: { ...host.facts, ...facts }, findings };
}

export const kubeletService = async ({ host }: Run): Promise<ServiceStatus | undefined> =>
  (await host.initSystem())?.status('kubelet');

async function detectInitSystem(host: Host): Promise<Detected<'initSystem'>> {
  const kind = (await host.initSystem())?.kind;
  if (kind) return { facts: { initSystem: { value: kind, source: 'running' } }, findings: [] };
  const hint = 'Run this on the booted host. In a chroot or a container, use --root or bake.';
  const finding = { ...fail('InitSystem', 'Neither systemd nor OpenRC is running', hint), assumed: 'systemd' };
  return { facts: { initSystem: { value: 'systemd', source: STATED_DEFAULT } }, findings: [finding] };
}
