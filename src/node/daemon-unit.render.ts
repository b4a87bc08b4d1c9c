import { ORDERED_AFTER, unitWord } from '../kubelet/systemd-units.render.ts';

/** nodeboot.service, for the words that start nodeboot. systemd/nodeboot.service is this text for the packaged path. */
export const renderDaemonUnit = (command: string[]): string => `\
[Unit]
Description=Kubernetes node bootstrap agent
# cloud-config.target is reached once cloud-init has set the hostname and written its files. Never order this unit
# after cloud-final.service, whose commands may wait for it.
Wants=network-online.target
After=network-online.target cloud-config.target ${ORDERED_AFTER}
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
# For proxy settings.
EnvironmentFile=-/etc/default/nodeboot
ExecStart=${command.map(unitWord).join(' ')} daemon
# Also after a crash, the Node must not go on showing the daemon's last status.
ExecStopPost=-${command.map(unitWord).join(' ')} daemon stopped
ExecReload=/bin/kill -HUP $MAINPID
WatchdogSec=3min
Restart=always
RestartSec=5
# Only the supervisor is signalled, so a pass that it interrupts can still undo its changes.
KillMode=mixed

[Install]
WantedBy=multi-user.target
`;
