// The balancer's service. The kubelet's own start pulls it in, so there is nothing to enable.
import type { TextFile } from '../kubelet/command-line.ts';
import { WRITTEN_BY_NODEBOOT } from '../kubelet/configuration.render.ts';
import { unitWord } from '../kubelet/systemd-units.render.ts';
import * as paths from '../support/paths.ts';
import { shellCommand, shellWord } from '../support/shell.ts';
import { BALANCER_SERVICE } from './record.ts';

const DESCRIPTION = "This node's balancer for the Kubernetes API servers";

/** `command` are the words that start nodeboot. */
export const balancerFiles = (command: string[], initSystem: string): (TextFile & { mode?: number })[] =>
  initSystem === 'openrc'
    ? [
        { path: paths.OPENRC_BALANCER_SCRIPT, content: renderOpenRcScript(command), mode: 0o755 },
        { path: paths.OPENRC_BALANCER_CONF, content: OPENRC_CONF },
      ]
    : [
        { path: paths.BALANCER_UNIT, content: renderUnit(command) },
        { path: paths.BALANCER_DROP_IN, content: DROP_IN },
      ];

const renderUnit = (command: string[]): string => `${WRITTEN_BY_NODEBOOT}\
[Unit]
Description=${DESCRIPTION}
After=network.target
RequiresMountsFor=${[paths.STATE_FOLDER, ...command.filter((word) => word.startsWith('/'))].map(unitWord).join(' ')}
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
ExecStart=${command.map(unitWord).join(' ')} balancer
Restart=always
RestartSec=200ms
OOMScoreAdjust=-999
NoNewPrivileges=yes
`;

const DROP_IN = `${WRITTEN_BY_NODEBOOT}\
[Unit]
Wants=${BALANCER_SERVICE}.service
After=${BALANCER_SERVICE}.service
`;

// OpenRC evaluates both variables once more.
const renderOpenRcScript = ([program = '', ...args]: string[]): string => `#!/sbin/openrc-run
${WRITTEN_BY_NODEBOOT}\
description="${DESCRIPTION}"
supervisor=supervise-daemon
command=${shellWord(shellWord(program))}
command_args=${shellWord(shellCommand([...args, 'balancer']))}
error_log=/var/log/${BALANCER_SERVICE}/${BALANCER_SERVICE}.log
respawn_delay=1
respawn_max=0

depend() {
  after localmount net
}

start_pre() {
  checkpath --directory /var/log/${BALANCER_SERVICE}
}
`;

const OPENRC_CONF = `${WRITTEN_BY_NODEBOOT}rc_kubelet_want="$rc_kubelet_want ${BALANCER_SERVICE}"\n`;
