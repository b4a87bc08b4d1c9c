import test from 'ava';
import { checkChange, checkControlPlane, findOverlaps } from '../../src/manifests/check.ts';
import { controlPlane } from '../helpers/control-plane.js';

const REFUSED = {
  'a service subnet without a tenth address': [{ networking: { serviceSubnet: '10.96.0.0/29' } }, /no tenth address/],
  'a large service subnet before 1.33': [
    { kubernetesVersion: '1.32.0', networking: { serviceSubnet: '10.0.0.0/11' } },
    /too large/,
  ],
  "a pod subnet smaller than a node's share": [{ networking: { podSubnet: '10.244.0.0/25' } }, /a \/24 for each/],
  'an IPv6 pod subnet of too many shares': [{ networking: { podSubnet: 'fd01::/32' } }, /a \/64 for each/],
  'services of another family than the API server': [{ networking: { serviceSubnet: 'fd02::/112' } }, /families/],
  'an unknown gate': [{ featureGates: { constructor: true } }, /no feature gate constructor/],
  'a gate that the version has dropped': [{ featureGates: { EtcdLearnerMode: true } }, /1\.34 has no feature gate/],
  'a rootless control plane': [{ featureGates: { RootlessControlPlane: true } }, /does not support/],
};

for (const [name, [input, message]] of Object.entries(REFUSED)) {
  test(`refuses ${name}`, (t) => {
    t.throws(() => checkControlPlane(controlPlane(input)), { code: 'CONFIG_INVALID', message });
  });
}

test('subnets that overlap are taken, with a warning', (t) => {
  for (const podSubnet of ['10.100.0.0/16', '10.0.0.0/8']) {
    const node = controlPlane({ networking: { podSubnet } });
    t.notThrows(() => checkControlPlane(node));
    t.regex(findOverlaps(node.cluster)[0].message, /10\.96\.0\.0\/12 overlaps/);
  }
  t.deepEqual(findOverlaps(controlPlane({ networking: { podSubnet: '10.244.0.0/16' } }).cluster), []);
});

test('takes dual stack, and a small pod subnet with a mask to suit it', (t) => {
  const networking = { serviceSubnet: '10.96.0.0/16,fd02::/112', podSubnet: '10.244.0.0/25,fd01::/56' };
  const controllerManager = { extraArgs: [{ name: 'node-cidr-mask-size-ipv4', value: '28' }] };
  t.notThrows(() => checkControlPlane(controlPlane({ networking, controllerManager })));
});

test('a running cluster may gain an endpoint, but keeps its version, subnets and etcd', (t) => {
  const change = (input) => () => checkChange(controlPlane().cluster, controlPlane(input).cluster);
  t.notThrows(change({ controlPlaneEndpoint: 'api.example', apiServer: { certSANs: ['a.example'] } }));
  t.throws(change({ kubernetesVersion: '1.33.4' }), { message: /kubernetesVersion v1\.34\.3.*v1\.33\.4/ });
  t.throws(change({ networking: { serviceSubnet: '10.0.0.0/16' } }), { message: /serviceSubnet/ });
  t.throws(change({ etcd: { external: { endpoints: ['https://e.example'] } } }), { message: /etcd/ });
});
