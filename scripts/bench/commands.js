// The short commands, on a control plane.
import { configText } from '../../test/helpers/config-text.js';
import { NEW } from '../../test/helpers/upgrade-lab.js';
import { ETCDCTL, settledControlPlane, timed, timedScript, withCluster } from './measure.js';
import { removeHosts } from '../../test/helpers/lab.js';

/** What follows the name of either program, and its target if it has one. */
const SHARED = [
  ['token create --print-join-command', 1.57],
  ['token list'],
  ['certs check-expiration'],
  ['kubeconfig user --client-name me --config /root/cluster.yaml'],
  ['config print init-defaults'],
  ['config validate --config /root/init.yaml'],
  [`config images list --kubernetes-version ${NEW}`],
  [`upgrade plan ${NEW}`],
];

const titleOf = (line) => `\`${line.replace(/ (--[^p]|\d|\/).*/, '')}\``;

/** Each run begins with the same certificates, since kubeadm's renewal makes every key RSA. */
async function renewals(cp) {
  await cp.sh('cp -a /etc/kubernetes /root/before && rm -r /root/before/manifests');
  const anew = (line) => () => cp.sh('cp -a /root/before/. /etc/kubernetes && sync').then(() => timed(cp, line));
  return { own: anew('nodeboot certs renew all --no-restart -o json'), peer: anew('kubeadm certs renew all') };
}

export async function commandsScenario(race) {
  const cp = await settledControlPlane();
  await cp.sh('kubeadm config print init-defaults >/root/init.yaml');
  // Without a version, kubeadm would wait for the internet.
  await cp.write('/root/cluster.yaml', configText({ Cluster: { kubernetesVersion: `v${NEW}` } }));
  for (const [line, target] of SHARED) {
    const tools = { own: () => timed(cp, `nodeboot ${line}`), peer: () => timed(cp, `kubeadm ${line}`) };
    await race(titleOf(line), tools, { against: 'kubeadm', target });
  }

  const versus = (own, against, lines) =>
    race(
      titleOf(own),
      { own: () => timed(cp, `nodeboot ${own} -o json`), peer: () => timedScript(cp, ...lines) },
      { against },
    );
  await versus('status', '`kubectl get`, `systemctl`, `etcdctl` and kubeadm', [
    'systemctl is-active kubelet containerd',
    'kubectl get nodes,pods -n kube-system',
    'kubectl get --raw /readyz?verbose',
    `${ETCDCTL} endpoint health`,
    'kubeadm certs check-expiration',
  ]);
  await versus('etcd status', '`etcdctl`', [`${ETCDCTL} endpoint status --cluster`, `${ETCDCTL} alarm list`]);
  await versus('support-bundle /root/support.tar.gz', '`kubectl cluster-info dump`, `journalctl`, `tar`', [
    'kubectl cluster-info dump -n kube-system --output-directory /root/dump',
    'journalctl -u kubelet -u containerd >/root/dump/journal',
    'tar -czPf /root/dump.tar.gz /root/dump /etc/kubernetes/manifests /var/lib/kubelet/config.yaml',
  ]);
  const cas = {
    own: (round) => timed(cp, `nodeboot certs ca --out /root/own${round} -o json`),
    peer: (round) =>
      timedScript(
        cp,
        ...['ca', 'front-proxy-ca', 'etcd-ca'].map(
          (name) => `kubeadm init phase certs ${name} --cert-dir /root/peer${round} --kubernetes-version ${NEW}`,
        ),
      ),
  };
  await race('`certs ca`', cas, { against: '`kubeadm init phase certs`' });
  await race('`user-data`', { own: () => timed(cp, `nodeboot user-data join ${cp.joinArgs}`) });

  const options = { against: 'kubeadm', target: 0.5 };
  await race('`certs renew all --no-restart`', await renewals(cp), options);
  await removeHosts();
  await withCluster(async (other) => {
    await race("The same with kubeadm's RSA keys", await renewals(other), options);
  });
}
