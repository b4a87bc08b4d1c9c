// What the lab tests and the benchmark of rollouts share.
import { createInterface } from 'node:readline';
import { configText } from './config-text.js';
import { argsOf, succeed } from './control-plane-lab.js';
import { eventually, startHost, startRegistry } from './lab.js';
import { startDaemon, writeDaemonUnit } from './recovery-lab.js';

export const UPDATE_LABEL = 'node-restriction.kubernetes.io/nodeboot-rollout';

export const nodesOf = async (cp) => JSON.parse(await cp.kubectl('get nodes -o json')).items;

export const maxPodsOf = async (cp) => (await nodesOf(cp)).map(({ status }) => Number(status.capacity.pods));

export const storedKubeletConfig = (cp) =>
  cp.kubectl('-n kube-system get cm kubelet-config -o jsonpath={.data.kubelet}');

/** The hosts cp, w1 and w2, each with its daemon. With a `mirror` they are stock hosts, which install `version`. */
export async function startCluster({ mirror, version } = {}) {
  const hosts = await Promise.all(
    ['cp', 'w1', 'w2'].map((name, index) => startHost(name, 10 + index, { stock: !!mirror })),
  );
  const [cp, w1, w2] = hosts;
  const install = mirror ? `--install --mirror ${mirror}` : '';
  if (mirror) await startRegistry(...hosts);
  const { joinCommand } = await succeed(cp, `init ${install} ${version ? `--kubernetes-version ${version}` : ''}`);
  await Promise.all([w1, w2].map((host) => succeed(host, `join ${argsOf(joinCommand)} ${install} --wait ready`)));
  await startDaemons(...hosts);
  return { cp, w1, w2, hosts, joinCommand };
}

/** Ends when all have announced themselves. The first is a control plane. */
export async function startDaemons(...hosts) {
  await Promise.all(hosts.map((host) => writeDaemonUnit(host).then(() => startDaemon(host))));
  const isAnnounced = ({ metadata }) => metadata.annotations['nodeboot/daemon'];
  await eventually('the daemons', async () => (await nodesOf(hosts[0])).every(isAnnounced));
}

/** Writes a file of these documents, and gives the arguments of its rollout. */
export async function rolloutOf(cp, documents) {
  await cp.write('/srv/settings.yaml', configText(documents));
  return 'rollout --config /srv/settings.yaml --yes';
}

/** Gives each line that `kubectl get ARGS --watch` prints while `work` runs, as its words. */
export async function watching(cp, args, jsonPaths, work) {
  const template = `${jsonPaths.map((path) => `{${path}}`).join('{"|"}')}{"\\n"}`;
  const watch = cp.attempt(
    `echo $$; exec kubectl --kubeconfig /etc/kubernetes/admin.conf get ${args} --watch -o jsonpath='${template}'`,
    { buffer: false },
  );
  const lines = [];
  createInterface(watch.stdout).on('line', (line) => lines.push(line.split('|')));
  await eventually('the watch', () => lines.length > 1);
  try {
    return { result: await work(), events: lines.slice(1) };
  } finally {
    await cp.attempt(`kill ${lines[0]}`);
    await watch;
  }
}
