import { ownCommand } from '../../host/own-command.ts';
import { renderDaemonUnit } from '../../kubelet/daemon-unit.ts';

/** nodeboot.service for the nodeboot that is running now. */
export const daemonUnit = async (): Promise<string> => renderDaemonUnit(await ownCommand());
