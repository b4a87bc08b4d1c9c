import { DEFAULT_DOCUMENTS } from './defaults.ts';
import type { Documents } from '../config/kinds.ts';
import { defaultProxyConfig } from '../manifests/kube-proxy.render.ts';
import { DEFAULT_KUBELET_CONFIG } from '../kubelet/configuration.render.ts';
import { NodebootError } from '../support/errors.ts';
import { quoted } from '../support/text.ts';

const COMPONENT_DEFAULTS = new Map([
  ['KubeletConfiguration', { ...DEFAULT_KUBELET_CONFIG, cgroupDriver: 'systemd' }],
  ['KubeProxyConfiguration', defaultProxyConfig('0.0.0.0')],
]);

/** A config for a command to start from, with the documents of the components whose kinds are named. */
export function defaultDocuments(command: keyof typeof DEFAULT_DOCUMENTS, kinds: string[]): Documents {
  const components = kinds.map((kind) => {
    if (COMPONENT_DEFAULTS.has(kind)) return [kind, COMPONENT_DEFAULTS.get(kind)] as const;
    const hint = `Name ${[...COMPONENT_DEFAULTS.keys()].join(' or ')}.`;
    throw new NodebootError('USAGE', `--component-configs: no component has the kind ${quoted(kind)}`, hint);
  });
  return { ...DEFAULT_DOCUMENTS[command], ...Object.fromEntries(components) };
}
