import * as z from 'zod/mini';
import type { Fields } from '../../support/data.ts';
import { dropNulls, map, refine } from './basics.ts';

export const KUBE_PROXY_FIELDS =
  `bindAddress bindAddressHardFail clientConnection clusterCIDR configSyncPeriod conntrack
  detectLocal detectLocalMode enableProfiling featureGates healthzBindAddress hostnameOverride iptables ipvs logging
  metricsBindAddress mode nftables nodePortAddresses oomScoreAdj portRange showHiddenMetricsForVersion udpIdleTimeout
  windowsRunAsService winkernel`.split(/\s+/);

export const kubeProxyConfiguration: z.ZodMiniType<Fields> = refine(
  map(z.unknown()),
  (fields) => dropNulls(fields) as Fields,
);
