import test from 'ava';
import { identitiesOf } from '../../src/manifests/pki-plan.ts';
import { adminBindings } from '../../src/manifests/rbac.render.ts';
import { controlPlane } from '../helpers/control-plane.js';

test("the API server's kubelet client has a binding on every version, and the administrators' group on older ones", (t) => {
  const expected = {
    '1.33.11': false,
    '1.33.12': true,
    '1.34.3': false,
    '1.34.8': true,
    '1.35.4': false,
    '1.35.5': true,
    '1.36.0': false,
    '1.36.1': true,
    '1.37.0': true,
  };
  for (const [kubernetesVersion, ownRole] of Object.entries(expected)) {
    const node = controlPlane({ kubernetesVersion });
    const { subject } = identitiesOf(node)['apiserver-kubelet-client'];
    t.deepEqual(subject.organizations, ownRole ? [] : ['kubeadm:cluster-admins']);
  }
  t.like(adminBindings()[1], {
    metadata: { name: 'kubeadm:apiserver-kubelet-client' },
    roleRef: { name: 'system:kubelet-api-admin' },
    subjects: [{ kind: 'User', name: 'kube-apiserver-kubelet-client' }],
  });
});
