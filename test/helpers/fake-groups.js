// Fake clusters whose control planes run `daemon groups`.
import { serveGroups } from '../../src/groups/groups.ts';
import { CSRS_PATH } from '../../src/kube/objects.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { createCsr } from '../../src/pki/x509.ts';
import { mergeFields } from '../../src/support/data.ts';
import { pass } from './fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld } from './fake-control-plane.js';

export const APPROVING = { approveJoins: { namePattern: 'w\\d+' } };
export const BINDING = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:node-autoapprove-bootstrap';
export const withDaemon = (daemon) => ({ NodebootConfiguration: { daemon } });

/** Starts the child, as the supervisor does. `machine.stopGroups` ends it, and `machine.groupsLog` has its lines. */
export async function startGroups(t, machine) {
  await machine.stopGroups?.();
  const end = new AbortController();
  const log = (line) => void (machine.groupsLog ??= []).push(line);
  const reporter = { step: log, warn: log, debug() {} };
  const serving = serveGroups({ ...machine.context(), reporter, signal: end.signal });
  machine.stopGroups = () => (end.abort(), serving);
  t.teardown(machine.stopGroups);
  await pass(1000);
}

/** `cp1`, and then each name joins, as a control plane if it begins with "cp". All control planes have these settings of the daemon. */
export async function groupCluster(t, { kubeletVersion, ...daemon }, ...names) {
  const world = fakeWorld(t);
  const machines = {};
  for (const name of ['cp1', ...names]) {
    const machine = (machines[name] = await world.machine(name, kubeletVersion && { kubeletVersion }));
    if (name === 'cp1') await machine.init(JOINABLE, withDaemon(daemon));
    else await (name.startsWith('cp') ? machine.join(AS_CONTROL_PLANE, withDaemon(daemon)) : machine.join());
    if (name.startsWith('cp')) await startGroups(t, machine);
  }
  await world.settle();
  const api = await machines.cp1.api();
  const patchNode = (name, patch) =>
    api.put(`/api/v1/nodes/${name}`, mergeFields(api.get(`/api/v1/nodes/${name}`), patch));
  return {
    world,
    api,
    ...machines,
    patchNode,
    /** What the controller manager does when a kubelet has been silent for most of a minute. */
    markSilent(name) {
      const { conditions } = api.get(`/api/v1/nodes/${name}`).status;
      patchNode(name, { status: { conditions: [{ ...conditions[0], status: 'Unknown' }] } });
    },
  };
}

export async function destroy(machine) {
  await machine.stopGroups?.();
  machine.isCutOff = machine.kubeletIsMute = true;
}

let count = 0;

/** Stores a token's requests for these names at one moment. Gives for each a function that tells how it stands. */
export async function requestNames(api, ...names) {
  const subjectOf = (name) => ({ commonName: `system:node:${name}`, organizations: ['system:nodes'] });
  const pems = await Promise.all(
    names.map(async (name) => createCsr(subjectOf(name), await generateKey('ECDSA-P256'))),
  );
  return pems.map((pem) => {
    const name = `request-${count++}`;
    const spec = {
      request: btoa(pem),
      signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
      username: 'system:bootstrap:abcdef',
      groups: ['system:bootstrappers:kubeadm:default-node-token'],
      usages: ['digital signature', 'client auth'],
    };
    api.put(`${CSRS_PATH}/${name}`, { metadata: { name }, spec });
    return () => {
      const { certificate, conditions = [] } = api.get(`${CSRS_PATH}/${name}`).status ?? {};
      return certificate ? 'issued' : (conditions[0]?.message ?? 'pending').replace('Denied by nodeboot: ', '');
    };
  });
}
