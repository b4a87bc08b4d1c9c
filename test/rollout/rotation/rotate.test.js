// What all rotations share, on fake machines.
import { createPrivateKey } from 'node:crypto';
import test from 'ava';
import { openSealed } from '../../../src/pki/sealing.ts';
import { killWhen } from '../../helpers/disturb.js';
import { pass } from '../../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY, outcome } from '../../helpers/fake-control-plane.js';
import { groupCluster } from '../../helpers/fake-groups.js';
import { editNode, marksIn, rolloutCluster, startDaemon, until, withDaemons } from '../../helpers/fake-rollout.js';
import { assertRefused, configMap, during, resultOf, succeed } from '../../helpers/fake-upgrade.js';

const PKI = '/etc/kubernetes/pki';
const RECORD = configMap('nodeboot-rotation');
const SA = 'rotate service-account-key --yes';
const rotationIn = (api) => JSON.parse(api.get(RECORD)?.data['rotation.json'] ?? '{}');
const stepsOf = ({ changes }) => changes.map(({ action }) => action);
const setAway = (api, name) => editNode(api, name, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });

/** Kills the command as the second control plane is about to be asked for a step. */
const killIn = (cp, api, step, line) =>
  killWhen(
    cp,
    (change) => rotationIn(api).step === step && change.endsWith('/nodes/cp2'),
    () => resultOf(cp, line),
  );

test.serial(
  'no control plane signs with the new key until all accept it, and no object or worker has it',
  async (t) => {
    const { world, cp1, cp2, w1, api } = await rolloutCluster(t, 'cp2', 'w1');
    const old = cp1.read(`${PKI}/sa.key`);
    const planned = await succeed(cp1, 'rotate service-account-key --dry-run');
    t.deepEqual(stepsOf(planned), ['offer', 'trust', 'use', 'renew', 'drop']);

    const [seen, states] = [[], new Set()];
    api.events.on('change', (_, { object }) => {
      seen.push(object);
      const stateOf = (cp) =>
        `${cp.read(`${PKI}/sa.key`) === old ? 'old' : 'new'}/${cp.read(`${PKI}/sa.pub`).match(/BEGIN/g).length}`;
      states.add([cp1, cp2].map(stateOf).join(' '));
    });
    t.deepEqual(stepsOf(await succeed(cp1, SA)), stepsOf(planned));
    t.deepEqual(
      [...states],
      ['old/1 old/1', 'old/2 old/1', 'old/2 old/2', 'new/2 old/2', 'new/2 new/2', 'new/1 new/2', 'new/1 new/1'],
    );
    const key = cp1.read(`${PKI}/sa.key`);
    t.is(cp2.read(`${PKI}/sa.key`), key);
    const line = key.split('\n')[1];
    t.false(JSON.stringify([seen, w1.tree(), world.machines.map(({ lines }) => lines)]).includes(line));
    t.deepEqual(
      Object.entries(cp1.tree()).flatMap(([path, text]) => (text.includes(line) ? path : [])),
      [`${PKI}/sa.key`],
    );
    const { sealed } = seen
      .map((object) => JSON.parse(object.data?.['rotation.json'] ?? '{}'))
      .find((item) => item.sealed);
    for (const known of [old, cp1.read(`${PKI}/ca.key`)])
      t.is(createPrivateKey(known) && (await openSealed(sealed, known)), undefined);
    t.deepEqual([api.get(RECORD), marksIn(api)], [undefined, []]);
    t.deepEqual((await succeed(cp2, 'status')).problems, []);
  },
);

test.serial(
  'a rotation that is killed says so, keeps others out, and is finished from another control plane',
  async (t) => {
    const { world, cp1, cp2, api } = await rolloutCluster(t, 'cp2');
    await killIn(cp1, api, 'use', SA);
    const { id } = rotationIn(api);
    t.regex(String((await resultOf(cp2, 'status')).warnings), /A rotation is not finished.*use the new/);
    t.regex((await resultOf(cp2, 'rollout --yes')).error.hint, /nodeboot rotate service-account-key/);
    await pass(30_000);
    await succeed(cp2, 'rollout abort');
    await assertRefused(t, cp2, 'rotate ca --yes', /service-account-key is not finished/);
    await succeed(cp1, `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
    const cp3 = await world.machine('cp3');
    t.regex((await outcome(cp3.join(AS_CONTROL_PLANE))).error.message, /while a key is being rotated/);

    t.deepEqual(stepsOf(await succeed(cp2, SA)), ['use', 'renew', 'drop']);
    t.is(JSON.parse(cp1.read('/var/lib/nodeboot/rotation.json')).id, id);
    t.is(api.get('/api/v1/namespaces/kube-system/secrets/kubeadm-certs'), undefined, 'it had the keys of one pass');
  },
);

test.serial('a rotation whose keys a control plane has lost begins anew', async (t) => {
  const { cp1, cp2, api } = await rolloutCluster(t, 'cp2');
  await killIn(cp1, api, 'use', SA);
  cp2.remove('/var/lib/nodeboot/rotation.json');
  await cp2.reconcile();
  await pass(30_000);
  t.is(stepsOf(await succeed(cp1, SA))[0], 'offer');
  t.is(cp1.read(`${PKI}/sa.pub`), cp2.read(`${PKI}/sa.pub`));
  t.is(cp1.read(`${PKI}/sa.pub`).match(/BEGIN/g).length, 1);
});

test.serial('the old key stays while a node is away, until that is given up by name', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'cp2', 'w1');
  const away = until(() => rotationIn(api).step === 'renew' && w1.tree()['/var/lib/nodeboot/rotation.json']).then(
    async () => {
      await pass(20_000);
      setAway(api, 'w1');
    },
  );
  const { error } = await resultOf(cp1, SA);
  await away;
  t.regex(error.message, /The rotation needs w1 \(it is away\)/);
  t.regex(error.hint, /--give-up w1/);
  t.is(cp1.read(`${PKI}/sa.pub`).match(/BEGIN/g).length, 2);
  await assertRefused(t, cp1, `${SA} --give-up cp2`, /cp2 is a control plane/);
  await assertRefused(t, cp1, `${SA} --give-up w9`, /no Node w9/);
  t.like(await succeed(cp1, `${SA} --give-up w1`), { givenUp: ['w1'] });
  t.is(cp1.read(`${PKI}/sa.pub`).match(/BEGIN/g).length, 1);
  await assertRefused(t, cp1, 'rotate ca --yes', /needs w1/);
});

test.serial(
  'a certificate key that is kept is replaced, and nothing is uploaded under the old one again',
  async (t) => {
    const { world, cp1, api } = await withDaemons(t, await groupCluster(t, { replaceControlPlanes: true }));
    const { certificateKeyFile } = await succeed(cp1, SA);
    const key = cp1.read(certificateKeyFile).trim();
    t.not(key, CERTIFICATE_KEY);
    await succeed(cp1, `init --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
    await succeed(cp1, `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
    t.is(cp1.read(certificateKeyFile).trim(), key);
    await until(() => api.get('/api/v1/namespaces/kube-system/secrets/kubeadm-certs'));
    const cp2 = await world.machine('cp2');
    t.is((await outcome(cp2.join(AS_CONTROL_PLANE))).error.code, 'CERTIFICATE_KEY_REFUSED');
    await cp2.join({ ...AS_CONTROL_PLANE, '--certificate-key': key });
    t.is(cp2.read(`${PKI}/sa.key`), cp1.read(`${PKI}/sa.key`));
  },
);

test.serial(
  'carried files open with the new token key, and a pod with an old token holds the rotation up',
  async (t) => {
    const { world, cp1, api } = await rolloutCluster(t);
    const path = `${PKI}/oidc.pem`;
    cp1.write({
      '/srv/oidc.pem': 'carried',
      '/srv/flag.yaml': `apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: { extraArgs: [{ name: oidc-ca-file, value: ${path} }] }`,
    });
    await succeed(cp1, `rollout --config /srv/flag.yaml --file /srv/oidc.pem:${path} --yes`);
    const part = (fields) => Buffer.from(JSON.stringify(fields)).toString('base64url');
    const token = `${part({ kid: 'old' })}.${part({ 'kubernetes.io': { namespace: 'default', pod: { name: 'web', uid: 'u' } } })}.x`;
    cp1.write({ '/var/lib/kubelet/pods/u/volumes/kubernetes.io~projected/api/..data/token': token });
    const secret = '/api/v1/namespaces/default/secrets/ci';
    api.put(secret, {
      metadata: { name: 'ci', namespace: 'default' },
      type: 'kubernetes.io/service-account-token',
      data: { token: btoa(token) },
    });
    const spec = { containers: [{ envFrom: [{ secretRef: { name: 'ci' } }] }] };
    api.put('/api/v1/namespaces/default/pods/job', {
      metadata: { name: 'job', namespace: 'default' },
      spec,
      status: { phase: 'Running' },
    });

    t.regex((await resultOf(cp1, SA)).error.message, /no token from the new key: default\/web/);
    cp1.remove('/var/lib/kubelet/pods/u');
    t.like(await succeed(cp1, SA), { reissuedSecrets: ['default/ci'], podsToRestart: ['default/job'] });
    t.deepEqual(api.get(secret).data, {});
    await succeed(cp1, `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
    const cp2 = await world.machine('cp2');
    await cp2.join(AS_CONTROL_PLANE);
    await startDaemon(t, cp2);
    t.is(cp2.read(path), 'carried');
  },
);

test.serial('no controller manager outlives a restart of its API server', async (t) => {
  const { cp1 } = await rolloutCluster(t);
  const seen = { 'kube-apiserver': new Set(), 'kube-controller-manager': new Set() };
  await during(
    () => succeed(cp1, 'rotate service-account-key --yes'),
    () => Object.entries(seen).forEach(([name, all]) => cp1.pods.running(name) && all.add(cp1.pods.running(name))),
  );
  t.deepEqual([seen['kube-apiserver'].size, seen['kube-controller-manager'].size], [4, 4]);
});
