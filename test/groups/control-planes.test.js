import { statSync } from 'node:fs';
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass, skip } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY, JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { APPROVING, BINDING, destroy, groupCluster, startGroups, withDaemon } from '../helpers/fake-groups.js';
import { BACKUP, backedUp, lose, withBackup } from '../helpers/fake-recovery.js';
import { succeed } from '../helpers/fake-upgrade.js';

const KEY_FILE = '/etc/kubernetes/pki/kubeadm-certs.key';
const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const UPLOAD = `${SECRETS}/kubeadm-certs`;
const joinAs = (machine, more) => machine.join({ ...AS_CONTROL_PLANE, ...more }, withDaemon(APPROVING));
const threeOf = (t, daemon = APPROVING) => groupCluster(t, daemon, 'cp2', 'cp3');
const idsOf = (machine) => machine.pods.running('etcd').cluster.members.map(({ ID }) => ID);

test.serial('the key is in one private file, stays when a run leaves it out, and goes with a reset', async (t) => {
  const { cp1, cp2 } = await groupCluster(t, APPROVING, 'cp2');
  await cp1.init({ '--control-plane-endpoint': JOINABLE['--control-plane-endpoint'] });
  const holding = (machine) =>
    Object.keys(machine.tree()).filter((path) => machine.tree()[path].includes(CERTIFICATE_KEY));
  for (const machine of [cp1, cp2]) {
    t.deepEqual(holding(machine), [KEY_FILE]);
    t.is(statSync(machine.root + KEY_FILE).mode & 0o777, 0o600);
    t.false([...machine.lines, ...(machine.groupsLog ?? [])].join().includes(CERTIFICATE_KEY));
    t.deepEqual((await outcome(machine.status())).drift, []);
  }
  const { certificateKey } = await cp1.init({ '--upload-certs': true }, {}, { phase: 'upload-certs' });
  t.is(certificateKey, CERTIFICATE_KEY);
  await cp2.stopGroups();
  await cp2.reset();
  t.deepEqual([holding(cp2), cp2.tree()['/var/lib/nodeboot/approves-joins']], [[], undefined]);
});

test.serial('a dry run shows no key, and replaceControlPlanes: false keeps none', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  const { diff, changes } = await cp1.init({ ...JOINABLE, '--dry-run': true }, withDaemon(APPROVING));
  t.true(changes.some(({ target }) => target === KEY_FILE));
  t.false(diff.includes(CERTIFICATE_KEY));
  await cp1.init(JOINABLE, withDaemon({ ...APPROVING, replaceControlPlanes: false }));
  t.is(cp1.tree()[KEY_FILE], undefined);
});

test.serial('the upload is prolonged and put back, but one under another key is left to end', async (t) => {
  const { api, world, cp1 } = await groupCluster(t, APPROVING);
  const endOf = () =>
    Date.parse(atob(api.get(`${SECRETS}/${api.get(UPLOAD).metadata.ownerReferences[0].name}`).data.expiration));
  skip(90 * 60_000);
  await pass(35_000);
  t.true(endOf() - Date.now() > 3_600_000);

  await cp1.init({ '--upload-certs': true, '--certificate-key': 'f'.repeat(64) }, {}, { phase: 'upload-certs' });
  cp1.write({ [KEY_FILE]: CERTIFICATE_KEY });
  const foreign = api.get(UPLOAD);
  skip(90 * 60_000);
  await pass(35_000);
  t.is(api.get(UPLOAD), foreign);
  t.regex((await outcome(cp1.status())).warnings.join(), /uploaded under another key/);

  api.delete(UPLOAD);
  await pass(35_000);
  await joinAs(await world.machine('cp2'));
  t.deepEqual(cp1.members(), ['cp1', 'cp2']);
});

test.serial('a restore on a new machine brings back the key, and leaves the approval with the daemon', async (t) => {
  const { world, cp1, bytes } = await backedUp(t, { documents: withDaemon(APPROVING) });
  await lose(cp1);
  const next = await withBackup(world, 'cp1', bytes);
  await succeed(next, `restore ${BACKUP} --yes`);
  t.is(next.read(KEY_FILE), `${CERTIFICATE_KEY}\n`);
  t.is(statSync(next.root + KEY_FILE).mode & 0o777, 0o600);
  await startGroups(t, next);
  t.deepEqual((await next.api()).get(BINDING).subjects, []);
  t.is((await (await world.machine('w1')).join()).nodeName, 'w1');
});

for (const where of ['the same', 'another']) {
  test.serial(`a destroyed control plane is replaced at ${where} address`, async (t) => {
    const { world, cp1, cp3, markSilent } = await threeOf(t);
    const before = idsOf(cp1);
    await destroy(cp3);
    const next = await world.machine('cp3', where === 'another' ? {} : { addresses: cp3.addresses });
    markSilent('cp3');
    const planned = await joinAs(next, { '--dry-run': true });
    t.true(planned.changes.some(({ action }) => action === 'remove-etcd-member'));
    t.deepEqual(idsOf(cp1), before);
    await joinAs(next);
    t.deepEqual(next.members(), ['cp1', 'cp2', 'cp3']);
    t.false(idsOf(cp1).includes(before[2]));
    t.false((await joinAs(next)).changed);
  });
}

test.serial('no member is removed while it shows a sign of life, or without the setting', async (t) => {
  const { world, cp1, cp3, markSilent, patchNode } = await threeOf(t);
  const before = idsOf(cp1);
  const next = await world.machine('cp3');
  const refusal = async (joining) => (await outcome(joining)).error;
  cp3.kubeletIsMute = true;
  markSilent('cp3');
  t.regex((await refusal(joinAs(next))).message, /it is alive: it answers/);

  // Its port is closed to the new machine alone.
  cp3.kubeletIsMute = false;
  patchNode('cp3', { status: { conditions: [{ type: 'Ready', status: 'False' }] } });
  next.intercept = (context) => ({
    ...context,
    connect: (access) => context.connect({ ...access, server: access.server.replace('10.0.0.13', '10.0.0.99') }),
  });
  t.regex((await refusal(joinAs(next))).message, /it is alive: its kubelet reports/);

  await destroy(cp3);
  markSilent('cp3');
  const error = await refusal(next.join(AS_CONTROL_PLANE, withDaemon({ replaceControlPlanes: false })));
  t.like(error, { code: 'ETCD_MEMBER_EXISTS' });
  t.deepEqual([idsOf(cp1), next.tree()['/etc/kubernetes/pki/ca.key']], [before, undefined]);
});

test.serial('no member is removed while the rest would lack a quorum as the new machine sees it', async (t) => {
  const { world, cp1, cp3, markSilent } = await threeOf(t);
  await destroy(cp3);
  markSilent('cp3');
  const next = await world.machine('cp3');
  next.intercept = (context) => ({
    ...context,
    connect: (access) => context.connect({ ...access, server: access.server.replace('10.0.0.12', '10.0.0.99') }),
  });
  t.like(await outcome(joinAs(next)), { error: { code: 'QUORUM_AT_RISK' } });
  t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp3']);
});

test.serial('a member that comes back while the replacement waits for the lock stays', async (t) => {
  const { api, world, cp1, cp3, markSilent } = await threeOf(t);
  const before = idsOf(cp1);
  await destroy(cp3);
  markSilent('cp3');
  const lease = { metadata: { name: 'nodeboot-disruption' }, spec: { holderIdentity: 'a reboot of cp3' } };
  api.put('/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeboot-disruption', lease);
  const next = await world.machine('cp3');
  const joining = outcome(joinAs(next));
  while (!next.said(/a reboot of cp3/)()) await pass(500);
  cp3.isCutOff = false;
  t.like(await joining, { error: { code: 'ETCD_MEMBER_EXISTS' } });
  t.deepEqual(idsOf(cp1), before);
});

test.serial(
  'a replacement that is killed after its kubelet has taken the Node is finished by the next run',
  async (t) => {
    // Up to this version, a control plane's kubelet talks to the cluster's endpoint.
    const kubeletVersion = '1.32.3';
    const { api, world, cp1, cp3, markSilent } = await threeOf(t, { ...APPROVING, kubeletVersion });
    await destroy(cp3);
    markSilent('cp3');
    const next = await world.machine('cp3', { kubeletVersion });
    await killWhen(
      next,
      (change) => /member\/remove/.test(change),
      () => joinAs(next),
    );
    await pass(15_000);
    t.is(api.get('/api/v1/nodes/cp3').status.addresses[0].address, '10.0.0.14');
    await joinAs(next);
    t.deepEqual([cp1.members(), next.members()], Array(2).fill(['cp1', 'cp2', 'cp3']));
  },
);

test.serial('a new name waits for a person, unless the machine has the address of the dead one', async (t) => {
  const { world, cp1, cp3, markSilent } = await threeOf(t);
  await destroy(cp3);
  markSilent('cp3');
  const { error } = await outcome(joinAs(await world.machine('cp4')));
  t.like(error, { code: 'ETCD_UNAVAILABLE', message: 'etcd takes no new member while cp3 does not answer' });
  await joinAs(await world.machine('cp5', { addresses: cp3.addresses }));
  t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp5']);
});

test.serial('the daemons of control planes that boot together all join, though the upload comes late', async (t) => {
  const world = fakeWorld(t);
  const [cp1, ...others] = [await world.machine('cp1'), await world.machine('cp2'), await world.machine('cp3')];
  await cp1.init({ ...JOINABLE, '--upload-certs': undefined }, withDaemon(APPROVING));
  const { ENDPOINT, '--token': token, '--discovery-token-ca-cert-hash': caCertHashes } = world.joinOptions();
  const config = configText({
    JoinConfiguration: {
      discovery: { bootstrapToken: { apiServerEndpoint: ENDPOINT, token, caCertHashes } },
      controlPlane: { certificateKey: CERTIFICATE_KEY },
    },
    ...withDaemon(APPROVING),
  });
  for (const machine of others) machine.write({ '/etc/nodeboot/config.yaml': config });
  const passes = () => Promise.all(others.map((machine) => outcome(machine.daemonPass())));
  for (const result of await passes())
    t.like(result, { error: { code: 'CERTIFICATE_KEY_REFUSED' }, daemon: { next: 'soon' } });
  await startGroups(t, cp1);
  for (const { error, daemon } of await passes()) t.deepEqual([error, daemon.phase], [undefined, 'member']);
  t.deepEqual(cp1.members().sort(), ['cp1', 'cp2', 'cp3']);
});
