// What is prepared before a machine boots: an image, and a bundle.
import { startMirror, startRegistry } from '../../test/helpers/lab.js';
import { NEW } from '../../test/helpers/upgrade-lab.js';
import { benchHost, timed, timedScript } from './measure.js';
import { padDownloads } from './padding.js';

const PULL = `kubeadm config images pull --kubernetes-version ${NEW}`;
const FILES = [
  ...['kubelet', 'kubectl'].map((name) => `dl.k8s.io/release/v${NEW}/bin/linux/amd64/${name}`),
  'github.com/containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-amd64.tar.gz',
  'github.com/opencontainers/runc/releases/download/v1.4.3/runc.amd64',
  'github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz',
];

export async function imageScenario(race) {
  const mirror = await startMirror();
  const onFresh = (work, options) => async () => {
    const host = await benchHost('builder', 11, { images: [], ...options });
    await startRegistry(host);
    return work(host);
  };
  const bakes = {
    own: onFresh((host) => timed(host, 'nodeboot bake --role control-plane -o json')),
    peer: onFresh((host) => timed(host, PULL)),
  };
  await race('`bake`', bakes, { against: '`kubeadm config images pull`', maxRounds: 3 });

  const bundle = `nodeboot bundle --kubernetes-version ${NEW} --mirror ${mirror} --out /srv/k8s.tar -o json`;
  const byHand = [
    'mkdir /srv/k8s && cd /srv/k8s',
    `curl -fsSL --remote-name-all ${FILES.map((path) => `${mirror}/${path}`).join(' ')}`,
    'sha256sum * >SHA256SUMS',
    PULL,
    `ctr -n k8s.io images export images.tar $(${PULL.replace('pull', 'list')})`,
    'tar -cf ../k8s.tar . && sync ../k8s.tar',
  ];
  const bundles = {
    own: onFresh((host) => timed(host, bundle)),
    peer: onFresh((host) => timedScript(host, ...byHand)),
  };
  const options = { against: '`curl`, kubeadm, `ctr` and `tar`', maxMib: 150 };
  await race('`bundle`', bundles, { ...options, maxRounds: 3 });
  const init = async (host) =>
    host.sh(`${bundle} && sync`).then(() => timed(host, 'nodeboot init --bundle /srv/k8s.tar -o json'));
  await race('`init --bundle`', { own: onFresh(init, { stock: true }) }, { maxMib: 150, maxRounds: 1 });
  await padDownloads(await benchHost('builder', 11), mirror, { kubernetes: NEW, cni: '1.9.1' });
  await race('`bundle`, 1.5 GiB more', bundles, { ...options, maxRounds: 1 });
}
