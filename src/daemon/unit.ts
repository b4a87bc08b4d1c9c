import { ownCommand } from '../host/own-command.ts';
import { renderDaemonUnit } from './unit.render.ts';

/** nodeboot.service for the nodeboot that is running now. */
export const daemonUnit = async (): Promise<string> => renderDaemonUnit(await ownCommand());
