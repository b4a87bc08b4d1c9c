// The first invariant: what the cluster has acknowledged can be read.
import { keysOf, readableSecrets, writeSecret } from '../helpers/fake-secrets.js';
import { KEY } from './hosts.js';

/**
 * A client that is always at work. Through each API server, once in each step and whenever that server is new, it reads
 * all that was acknowledged and writes one more Secret.
 */
export async function useCluster(site) {
  const { cluster } = site;
  if (!cluster || site.isRestoring) return;
  // A host that is no member counts too: a second cluster behind the same endpoint gets a share of the requests.
  for (const host of site.present().filter(({ isControlPlane }) => isControlPlane)) {
    const [server, api] = [host.pods.running('kube-apiserver'), await host.api()];
    if (!api || (server.usedIn === site.past.length && server.usedWith === api)) continue;
    Object.assign(server, { usedIn: site.past.length, usedWith: api });
    site.fail(...(await unreadable(host, cluster.secrets)));
    const [name, keys] = [`${cluster.name}-${++cluster.writes}`, await keysOf(host)];
    if (await writeSecret(host, name)) cluster.secrets.set(name, keys[0]);
    for (const key of keys) host.keys.add(key);
    cluster.etcd = host.pods.running('etcd')?.cluster ?? cluster.etcd;
  }
}

/** Between steps, every control plane that the operator has not stopped serves, if those have a quorum. */
export async function checkData(site) {
  for (const host of site.mustServe()) site.fail(...(await unreadable(host, site.cluster.secrets)));
}

/**
 * Why this host's API server cannot read these Secrets. One that has never had the operator's key need not read what
 * another has encrypted with it, as in the middle of the rollout that brings that key.
 */
export async function unreadable(host, secrets) {
  const readable = await readableSecrets(host);
  if (!readable) return [`The API server of ${host.name} does not serve`];
  return [...secrets]
    .filter(([name, key]) => !readable.includes(name) && (!key || key !== KEY || host.keys.has(key)))
    .map(([name, key]) => `${host.name} cannot read the ${key ? 'encrypted ' : ''}Secret ${name}`);
}
