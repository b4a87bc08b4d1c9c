import type { Fact, Finding } from '../support/findings.ts';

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
