import { CA_CERTIFICATE, PKI_FOLDER } from '../support/paths.ts';
import type { Documents } from '../config/kinds.ts';
import type { Command } from '../config/options.ts';

const NodebootConfiguration = { wait: 'registered', timeout: '5m' } as const;

const UPGRADE = { certificateRenewal: true, etcdUpgrade: true, imagePullPolicy: 'IfNotPresent' } as const;

// What is detected is left out: a name or socket that was printed here would be copied to every host of a fleet.
export const DEFAULT_DOCUMENTS: Record<Command, Documents> = {
  join: {
    JoinConfiguration: {
      caCertPath: CA_CERTIFICATE,
      discovery: { bootstrapToken: { apiServerEndpoint: '', token: '', caCertHashes: [] } },
      nodeRegistration: { kubeletExtraArgs: [], taints: [] },
    },
    NodebootConfiguration,
  },
  init: {
    InitConfiguration: { localAPIEndpoint: { bindPort: 6443 }, nodeRegistration: { kubeletExtraArgs: [] } },
    ClusterConfiguration: {
      imageRepository: 'registry.k8s.io',
      networking: { dnsDomain: 'cluster.local', serviceSubnet: '10.96.0.0/12' },
    },
    NodebootConfiguration,
  },
  reset: { ResetConfiguration: { certificatesDir: PKI_FOLDER, force: false } },
  upgrade: { UpgradeConfiguration: { apply: UPGRADE, node: UPGRADE, plan: { etcdUpgrade: true } } },
};
