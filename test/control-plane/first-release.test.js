import test from 'ava';
import { parse } from 'yaml';
import { withDefaults } from '../../src/manifests/cluster.ts';
import { findLostEdits } from '../../src/manifests/edits.ts';
import { etcdPod } from '../../src/manifests/etcd.render.ts';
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

test("release 0.1.0's etcd on IPv6 is no edit, unless the node has a copy that says otherwise", (t) => {
  const cluster = withDefaults({}, 'v1.34.3');
  const wanted = etcdPod({ cluster, nodeName: 'cp1', address: 'fd00::1', port: 6443 }, cluster.etcd.local);
  const present = parse(toYaml(wanted).replace('http://[::1]', 'http://127.0.0.1'), (key, value) =>
    key === 'host' ? '127.0.0.1' : value,
  );
  t.is(findLostEdits(present, wanted, []), undefined);
  t.truthy(findLostEdits(present, wanted, [], wanted));
  present.spec.containers[0].livenessProbe.timeoutSeconds = 30;
  t.deepEqual(findLostEdits(present, wanted, []), {
    spec: { containers: { etcd: { livenessProbe: { timeoutSeconds: 30 } } } },
  });
});
