import { parseConfig } from '../config/config.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { buildKubeletConfig, renderKubeletConfig } from '../kubelet/configuration.ts';
import { buildKubeletFlags } from '../kubelet/flags.ts';
import { extensionsOf, nameOf } from '../pki/x509.ts';
import { inCidr } from '../support/address.ts';
import { parseYamlFields } from '../support/yaml.ts';

const SAMPLE = `apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: { apiServerEndpoint: "192.0.2.1:6443", caCertHashes: [] }
nodeRegistration:
  kubeletExtraArgs:
  - name: v
    value: 2
`;

/**
 * Loads what a join needs, for the start-up snapshot, and runs its pure parts once on made-up input. V8 compiles a
 * function at its first call, and the snapshot keeps the result. Compiling everything costs more to load than it saves.
 */
export async function warmUp(): Promise<void> {
  const { extraArgs } = nodeSpecOf(parseConfig('join', SAMPLE));
  const kubeletVersion = '1.34.0';
  const flags = buildKubeletFlags({ kubeletVersion, hostname: 'a', nodeName: 'b', criSocket: 'unix:///c', extraArgs });
  parseYamlFields(renderKubeletConfig(buildKubeletConfig({ kubeletVersion, inherited: [], own: {}, flags })));
  inCidr('192.0.2.1', '192.0.2.0/24');
  nameOf({ commonName: 'b' }).toArrayBuffer();
  extensionsOf({ usages: ['server'], altNames: ['b'] });
  await Promise.all([
    import('../host/cri/grpc.ts'),
    import('./config-files.ts'),
    import('./join/join.ts'),
    import('./join/worker.ts'),
  ]);
}
