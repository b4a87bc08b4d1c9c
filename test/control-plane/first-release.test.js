import test from 'ava';
import { parse } from 'yaml';
import { toYaml } from '../../src/support/yaml.ts';
import { argList } from '../helpers/config-text.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';

const MANIFESTS = '/etc/kubernetes/manifests';
const ClusterConfiguration = {
  apiServer: { extraArgs: argList({ 'advertise-address': '203.0.113.9' }) },
  controllerManager: { extraArgs: argList({ 'flex-volume-plugin-dir': '/opt/plugins' }) },
  scheduler: { extraArgs: argList({ 'bind-address': '0.0.0.0' }) },
};

test.serial('the probes and mount that release 0.1.0 wrote are corrected, and not taken for edits', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init({}, { ClusterConfiguration });
  const paths = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map(
    (name) => `${MANIFESTS}/${name}.yaml`,
  );
  const right = paths.map(cp1.read);

  const probeAt = (path, host) => {
    const pod = parse(cp1.read(path), (key, value) => (key === 'httpGet' ? { ...value, host } : value));
    cp1.write({ [path]: toYaml(pod) });
  };
  probeAt(paths[0], '203.0.113.9');
  cp1.edit(paths[1], /: \/opt\/plugins/g, ': /usr/libexec/kubernetes/kubelet-plugins/volume/exec');
  probeAt(paths[2], '0.0.0.0');
  cp1.remove('/var/lib/nodeboot/written');
  await cp1.world.settle();

  await cp1.init({}, { ClusterConfiguration });
  t.deepEqual(paths.map(cp1.read), right);
});
