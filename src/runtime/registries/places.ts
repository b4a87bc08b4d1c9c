// Where the runtimes read their registries' settings, and how nodeboot tells its own from those of others.
import { NodebootError } from '../../support/errors.ts';

export const HOSTS_FOLDER = '/etc/containerd/certs.d';
/**
 * containerd's folder has a link for each host, which leads here. A link goes in one step and can be put back, whereas
 * a folder that was left empty would hide `_default` from that host.
 */
export const OWN_HOSTS_FOLDER = '/etc/containerd/nodeboot-hosts';

export const CRIO_REGISTRIES = '/etc/containers/registries.conf';
export const CRIO_DROP_IN = `${CRIO_REGISTRIES}.d/50-nodeboot.conf`;
export const CRIO_CERTS_FOLDER = '/etc/containers/certs.d';
export const crioCaPath = (host: string): string => `${CRIO_CERTS_FOLDER}/${host}/nodeboot.crt`;
/** CRI-O reads it at each pull unless it has a `global_auth_file`, and to set that would take a restart. */
export const CRIO_AUTH_FILE = '/root/.config/containers/auth.json';

export const MARK = '# Written by nodeboot from the field `registries`. Edits are replaced.\n';

export const blocked = (message: string, hint: string): NodebootError =>
  new NodebootError('REGISTRIES_BLOCKED', message, hint);
