import type { Host } from '../host/host.ts';
import { type Fact, type Finding, STATED_DEFAULT } from '../support/findings.ts';
import { normalizeNodeName } from '../kubelet/node-name.ts';
import { detectKubelet } from './kubelet.ts';
import { detectNodeIp } from './node-ip.ts';
import { detectResolver } from './resolver.ts';
import { detectRuntime } from './runtime.ts';

// A type, not an interface, so that it is also a record of facts.
export type Facts = {
  hostname: Fact;
  nodeName: Fact;
  initSystem: Fact<'systemd' | 'openrc'>;
  kubeletPath: Fact;
  kubeletVersion: Fact;
  criSocket: Fact;
  /** Unknown only for a Docker that does not answer, where the kubelet is left to choose. */
  cgroupDriver?: Fact;
  systemdResolved: Fact<boolean>;
  resolvConf: Fact;
  nodeIp?: Fact;
};

export type GivenFacts = Partial<
  Pick<Facts, 'nodeName' | 'criSocket' | 'kubeletVersion' | 'cgroupDriver' | 'resolvConf' | 'nodeIp'>
>;

/** Some facts, and what was noticed on the way. A fact that could not be detected has a default and a failed finding. */
export interface Detected<Names extends keyof Facts = keyof Facts> {
  facts: Pick<Facts, Names>;
  findings: Finding[];
}

export function detectNodeName({ system }: Host, given: Fact | undefined): Fact {
  return given ?? { value: normalizeNodeName(system.hostname(), 'the hostname'), source: 'hostname' };
}

/** Detects, all at once, whatever is not given. `needsRuntime` asks the runtime even when all of its facts are given. */
export async function detectFacts(host: Host, given: GivenFacts, needsRuntime: boolean): Promise<Detected> {
  const nodeName = detectNodeName(host, given.nodeName);
  const kubelet = detectKubelet(host, given.kubeletVersion);
  const version = async (): Promise<string> => (await kubelet).facts.kubeletVersion.value;
  const parts = await Promise.all([
    detectInitSystem(host),
    kubelet,
    detectRuntime(host, given, version, needsRuntime),
    detectResolver(host, given.resolvConf),
    Promise.resolve(detectNodeIp(host, given.nodeIp)),
  ] as const);
  const hostname = { value: host.system.hostname(), source: 'the kernel' };
  return {
    facts: {
      hostname,
      nodeName,
      ...parts[0].facts,
      ...parts[1].facts,
      ...parts[2].facts,
      ...parts[3].facts,
      ...parts[4].facts,
    },
    findings: parts.flatMap(({ findings }) => findings),
  };
}

async function detectInitSystem(host: Host): Promise<Detected<'initSystem'>> {
  const kind = (await host.initSystem())?.kind;
  if (kind) return { facts: { initSystem: { value: kind, source: 'running' } }, findings: [] };
  return {
    facts: { initSystem: { value: 'systemd', source: STATED_DEFAULT } },
    findings: [
      {
        check: 'InitSystem',
        outcome: 'fail',
        message: 'Neither systemd nor OpenRC is running',
        hint: 'Run this on the booted host. In a chroot or a container, use --root or bake.',
        assumed: 'systemd',
      },
    ],
  };
}
