import { KUBELET_CONFIG, KUBELET_ENV_FILE } from '../support/paths.ts';
import { shellWord } from '../support/shell.ts';
import { WRITTEN_BY_NODEBOOT } from './configuration.render.ts';
import { FLAGS_VARIABLE } from './env-file.render.ts';
import { type ServiceInputs, kubeconfigArgs } from './systemd-units.render.ts';

const BEGIN =
  '# BEGIN nodeboot: it replaces any change made from here to END. Set KUBELET_EXTRA_ARGS above for your own flags.';
const END = '# END nodeboot';

/** OpenRC has no drop-ins, so nodeboot keeps a block of its own at the end of /etc/conf.d/kubelet. */
export function renderOpenRcConf(inputs: ServiceInputs, present: string, initScript: string): string {
  // Alpine's script adds the env file's flags itself, and a taint that is given twice stops the kubelet.
  const scriptAddsFlags = initScript.includes(FLAGS_VARIABLE);
  const args = [kubeconfigArgs(inputs), `--config=${KUBELET_CONFIG}`, scriptAddsFlags ? '' : `$${FLAGS_VARIABLE}`];
  return `${withoutOpenRcBlock(present)}${BEGIN}
[ ! -r ${KUBELET_ENV_FILE} ] || . ${KUBELET_ENV_FILE}
command_args="${args.filter(Boolean).join(' ')} $KUBELET_EXTRA_ARGS"
rc_after="$rc_after containerd crio cri-docker docker"
${END}
`;
}

export function withoutOpenRcBlock(conf: string): string {
  const rest = conf.replace(new RegExp(`^# BEGIN nodeboot[^]*?^${END}\n?`, 'm'), '');
  return rest === '' || rest.endsWith('\n') ? rest : `${rest}\n`;
}

/** For a host that has the kubelet's binary and no service for it. */
export const renderOpenRcScript = ({ program }: ServiceInputs): string => `#!/sbin/openrc-run
${WRITTEN_BY_NODEBOOT}\
description="Kubernetes node agent"
supervisor=supervise-daemon
command=${shellWord(shellWord(program))}
output_log=/var/log/kubelet/kubelet.log
error_log=/var/log/kubelet/kubelet.log
respawn_delay=2
respawn_max=0

depend() {
  need cgroups
  after net
}

start_pre() {
  checkpath --directory /var/log/kubelet
}
`;
