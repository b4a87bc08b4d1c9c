import test from 'ava';
import { identitiesOf } from '../../src/control-plane/pki-plan.ts';
import { adminBindings } from '../../src/control-plane/rbac.ts';
import { controlPlane } from '../helpers/control-plane.js';

test("the API server's kubelet client has either the administrators' group or a binding of its own", (t) => {
  const expected = {
    '1.34.3': false,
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
    t.is(adminBindings(node.cluster).length, ownRole ? 2 : 1);
  }
});
