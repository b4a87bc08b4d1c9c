import type { Host } from '../../host/host.ts';
import { type Fact, fail, STATED_DEFAULT } from '../../support/findings.ts';
import { normalizeNodeName } from '../../kubelet/node-name.ts';
import type { Detected, GivenFacts } from '../../kubelet/facts.ts';
import { detectKubelet } from './kubelet.observe.ts';
import { detectNodeIp } from './node-ip.observe.ts';
import { detectResolver } from './resolver.observe.ts';
import { detectRuntime } from '../../runtime/runtime.observe.ts';

export function detectNodeName({ system }: Host, given: Fact | undefined): Fact {
  return given ?? { value: normalizeNodeName(system.hostname(), 'the hostname'), source: 'hostname' };
}

/** Detects, all at once, whatever is not given. `needsRuntime` asks the runtime even when all of its facts are given. */
export async function detectFacts(host: Host, given: GivenFacts, needsRuntime: boolean): Promise<Detected> {
  const nodeName = detectNodeName(host, given.nodeName);
  const kubelet = detectKubelet(host, given.kubeletVersion);
  const version = async (): Promise<string> => (await kubelet).facts.kubeletVersion.value;
  const [init, binary, runtime, resolver] = await Promise.all([
    detectInitSystem(host),
    kubelet,
    detectRuntime(host, given, version, needsRuntime),
    detectResolver(host, given.resolvConf),
  ]);
  const nodeIp = detectNodeIp(host, given.nodeIp);
  const names = { hostname: { value: host.system.hostname(), source: 'the kernel' }, nodeName };
  return {
    facts: { ...names, ...init.facts, ...binary.facts, ...runtime.facts, ...resolver.facts, ...nodeIp.facts },
    findings: [init, binary, runtime, resolver, nodeIp].flatMap(({ findings }) => findings),
  };
}

async function detectInitSystem(host: Host): Promise<Detected<'initSystem'>> {
  const kind = (await host.initSystem())?.kind;
  if (kind) return { facts: { initSystem: { value: kind, source: 'running' } }, findings: [] };
  const hint = 'Run this on the booted host. In a chroot or a container, use --root or bake.';
  const finding = { ...fail('InitSystem', 'Neither systemd nor OpenRC is running', hint), assumed: 'systemd' };
  return { facts: { initSystem: { value: 'systemd', source: STATED_DEFAULT } }, findings: [finding] };
}
