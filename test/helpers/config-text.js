import { toYaml } from '../../src/support/yaml.ts';

const API_VERSIONS = {
  Nodeboot: 'nodeboot/v1',
  Kubelet: 'kubelet.config.k8s.io/v1beta1',
  KubeProxy: 'kubeproxy.config.k8s.io/v1alpha1',
};

/** A config file from the fields of its documents, by kind, whose ending "Configuration" may be left out. */
export const configText = (documents) =>
  Object.entries(documents)
    .filter(([, fields]) => fields)
    .map(([kind, fields]) => [kind.replace(/Configuration$/, ''), fields])
    .map(([kind, fields]) =>
      toYaml({ apiVersion: API_VERSIONS[kind] ?? 'kubeadm.k8s.io/v1beta4', kind: `${kind}Configuration`, ...fields }),
    )
    .join('---\n');

export const argList = (args) => Object.entries(args).map(([name, value]) => ({ name, value }));
