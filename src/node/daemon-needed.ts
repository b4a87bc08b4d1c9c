import type { Documents } from '../config/kinds.ts';
import { dig } from '../support/data.ts';

/** The cluster depends on these, so a join or an init that has one starts the daemon. */
const SETTINGS = ['approveJoins', 'replaceControlPlanes', 'nodeRoles', 'deleteDeadNodes'];

export const needsDaemon = ({ NodebootConfiguration: own }: Documents): boolean =>
  SETTINGS.some((name) => dig(own?.daemon, name));
