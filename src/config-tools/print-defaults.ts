import type { Documents } from '../config/kinds.ts';
import type { Command } from '../config/options.ts';
import { DEFAULT_KUBELET_CONFIG } from '../kubelet/configuration.render.ts';
import { defaultProxyConfig } from '../manifests/kube-proxy.render.ts';
import { NodebootError } from '../support/errors.ts';
import { CA_CERTIFICATE, PKI_FOLDER } from '../support/paths.ts';
import { quoted } from '../support/text.ts';

const NodebootConfiguration = { wait: 'registered', timeout: '5m' } as const;

const UPGRADE = { certificateRenewal: true, etcdUpgrade: true, imagePullPolicy: 'IfNotPresent' } as const;

// What is detected is left out: a name or socket that was printed here would be copied to every host of a fleet.
const DEFAULT_DOCUMENTS: Record<Command, Documents> = {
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

const COMPONENT_DEFAULTS = new Map([
  ['KubeletConfiguration', { ...DEFAULT_KUBELET_CONFIG, cgroupDriver: 'systemd' }],
  ['KubeProxyConfiguration', defaultProxyConfig('0.0.0.0')],
]);

/** A config for a command to start from, with the documents of the components whose kinds are named. */
export function defaultDocuments(command: Command, kinds: string[]): Documents {
  const components = kinds.map((kind) => {
    if (COMPONENT_DEFAULTS.has(kind)) return [kind, COMPONENT_DEFAULTS.get(kind)] as const;
    const hint = `Name ${[...COMPONENT_DEFAULTS.keys()].join(' or ')}.`;
    throw new NodebootError('USAGE', `--component-configs: no component has the kind ${quoted(kind)}`, hint);
  });
  return { ...DEFAULT_DOCUMENTS[command], ...Object.fromEntries(components) };
}
