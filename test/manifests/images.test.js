import test from 'ava';
import { imageOf, imagesOf } from '../../src/manifests/images.ts';
import { controlPlane } from '../helpers/control-plane.js';

const list = (input) => imagesOf(controlPlane(input).cluster).map(({ image }) => image);

test('lists what kubeadm 1.34.3 does', (t) => {
  t.deepEqual(list(), [
    'registry.k8s.io/kube-apiserver:v1.34.3',
    'registry.k8s.io/kube-controller-manager:v1.34.3',
    'registry.k8s.io/kube-scheduler:v1.34.3',
    'registry.k8s.io/kube-proxy:v1.34.3',
    'registry.k8s.io/coredns/coredns:v1.12.1',
    'registry.k8s.io/pause:3.10.1',
    'registry.k8s.io/etcd:3.6.5-0',
  ]);
});

test('a mirror holds CoreDNS without a folder of its own, and a component may have its own image', (t) => {
  const images = list({ imageRepository: 'r.example/k', etcd: { local: { imageTag: '3.5.9' } } });
  t.true(images.includes('r.example/k/coredns:v1.12.1'));
  t.true(images.includes('r.example/k/etcd:3.5.9'));
});

test('leaves out what the cluster does not run', (t) => {
  const images = list({ dns: { disabled: true }, proxy: { disabled: true }, etcd: { external: { endpoints: [] } } });
  t.notRegex(images.join(), /coredns|proxy|etcd/);
});

test("a build's plus sign does not reach the tag", (t) => {
  t.regex(imageOf(controlPlane({ kubernetesVersion: 'v1.34.3+a.1' }).cluster, 'kube-proxy'), /:v1\.34\.3_a\.1$/);
});

test('knows 1.30 to 1.37, and refuses other versions', (t) => {
  for (let minor = 30; minor <= 37; minor++) t.is(list({ kubernetesVersion: `1.${minor}.0` }).length, 7);
  for (const kubernetesVersion of ['1.29.4', '1.38.0', '2.34.0']) {
    t.throws(() => list({ kubernetesVersion }), { code: 'CONFIG_INVALID', message: /from 1\.30 to 1\.37/ });
  }
});
