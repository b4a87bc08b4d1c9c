// The commands that replace a key. One that is killed stays unfinished, so other commands meet the cluster between two passes.
import { nodeIn } from '../../helpers/fake-rollout.js';
import { keysOf } from '../../helpers/fake-secrets.js';

const FILES = { ca: 'ca.crt', 'service-account-key': 'sa.pub' };

/** What a host accepts, of the kind that a key's rotation is for. */
async function trustedBy(host, key) {
  if (key === 'encryption-key') return keysOf(host);
  return host.read(`/etc/kubernetes/pki/${FILES[key]}`).match(/-----BEGIN[^]+?END/g);
}

export const rotate = {
  hosts: (site) => site.mustServe(),
  weight: (site) => (site.past.at(-1) === 'rotate' ? 10 : 5),
  words: () => ({ ca: 1, 'service-account-key': 1, 'encryption-key': 2 }),
  changes: 45,
  stopsPods: true,
  keepsNoHistory: true,
  async prepare(site, host, [key]) {
    const [old] = await trustedBy(host, key);
    const isResumed = !!(await site.api()).get('/api/v1/namespaces/kube-system/configmaps/nodeboot-rotation');
    return {
      line: `rotate ${key} --yes`,
      async unmet() {
        // After a restore, the cluster may not know a worker.
        const api = await site.api();
        const hosts = key === 'ca' ? site.members().filter(({ name }) => nodeIn(api, name)) : site.controlPlanes();
        const all = new Set((await Promise.all(hosts.map((item) => trustedBy(item, key)))).flat());
        return [
          ...(all.size === 1 ? [] : [`the nodes have ${all.size} keys`]),
          ...(all.has(old) && !isResumed ? ['the old key is still there'] : []),
        ];
      },
    };
  },
};
