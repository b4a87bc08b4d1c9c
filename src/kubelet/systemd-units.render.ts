import { BOOTSTRAP_KUBECONFIG, KUBELET_CONFIG, KUBELET_ENV_FILE, KUBELET_KUBECONFIG } from '../support/paths.ts';
import { WRITTEN_BY_NODEBOOT } from './configuration.render.ts';
import { FLAGS_VARIABLE } from './env-file.render.ts';

export interface ServiceInputs {
  /** The kubelet binary. */
  program: string;
  /** It runs static pods, and has no API server. */
  standalone?: boolean;
}

// nodeboot never writes the bootstrap file. Naming it lets kubeadm, or a user's own credentials, work with this service.
export const kubeconfigArgs = ({ standalone }: ServiceInputs): string =>
  standalone ? '' : `--bootstrap-kubeconfig=${BOOTSTRAP_KUBECONFIG} --kubeconfig=${KUBELET_KUBECONFIG}`;

export const ORDERED_AFTER =
  'containerd.service crio.service cri-docker.service docker.service systemd-resolved.service';

/**
 * The drop-in, which sorts after kubeadm's and repeats all of it. It names every runtime, since `After` on a unit that
 * is not there has no effect; so an image can carry the same file as the hosts that boot from it.
 */
export const renderDropIn = (inputs: ServiceInputs): string => `${WRITTEN_BY_NODEBOOT}\
# For flags of your own, set KUBELET_EXTRA_ARGS in /etc/default/kubelet or /etc/sysconfig/kubelet.
[Unit]
After=${ORDERED_AFTER}
ConditionPathExists=${KUBELET_CONFIG}
StartLimitIntervalSec=0

[Service]
Environment="KUBELET_KUBECONFIG_ARGS=${kubeconfigArgs(inputs)}"
Environment="KUBELET_CONFIG_ARGS=--config=${KUBELET_CONFIG}"
EnvironmentFile=-${KUBELET_ENV_FILE}
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
ExecStart=
ExecStart=${unitWord(inputs.program)} $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $${FLAGS_VARIABLE} $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=2
`;

/** For a host that has the kubelet's binary and no unit for it. */
export const renderUnit = ({ program }: ServiceInputs): string => `${WRITTEN_BY_NODEBOOT}\
[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=${unitWord(program)}

[Install]
WantedBy=multi-user.target
`;

export function unitWord(text: string): string {
  const escaped = text.replaceAll('%', '%%');
  return /^[\w%+./-]+$/.test(text) ? escaped : `"${escaped.replaceAll(/["\\]/g, '\\$&')}"`;
}
