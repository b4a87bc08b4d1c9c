import test from 'ava';
import { isSignedBy, readKubeconfig } from '../../../src/pki/cluster-pki.ts';
import { pinsOf } from '../../../src/pki/inspect.ts';
import { disturb } from '../../helpers/disturb.js';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY } from '../../helpers/fake-control-plane.js';
import { rolloutCluster } from '../../helpers/fake-rollout.js';
import { KUBE_PROXY, assertRefused, configMap, manifest, resultOf, succeed } from '../../helpers/fake-upgrade.js';
import { configText } from '../../helpers/config-text.js';

const PKI = '/etc/kubernetes/pki';
const ROTATE = 'rotate ca --yes';
const CAS = ['ca', 'etcd/ca', 'front-proxy-ca'].map((name) => `${PKI}/${name}.crt`);

test.serial('all three CAs are replaced on every node, and nothing brings the old ones back', async (t) => {
  const { world, cp1, cp2, w1, api } = await rolloutCluster(t, 'cp2', 'w1');
  await succeed(cp1, 'certs renew all');
  const [old, oldJoin] = [CAS.map(cp1.read), world.joinOptions()];
  const [admin, manager] = [cp1.read('/etc/kubernetes/admin.conf'), cp1.read(manifest('kube-controller-manager'))];
  const spec = { volumes: [{ projected: { sources: [{ configMap: { name: 'kube-root-ca.crt' } }] } }] };
  api.put('/api/v1/namespaces/default/pods/web', {
    metadata: { name: 'web', namespace: 'default' },
    spec,
    status: { phase: 'Running' },
  });
  await assertRefused(t, cp1, `${ROTATE} --kubeconfig /etc/kubernetes/admin.conf`, /stops working before/);

  const { caCertHash, podsToRestart } = await succeed(cp1, ROTATE);
  t.deepEqual(podsToRestart, ['default/web']);
  t.regex(api.get(KUBE_PROXY).spec.template.metadata.annotations['nodeboot/rotation'], /drop/);
  t.deepEqual(CAS.map(cp2.read), CAS.map(cp1.read));
  t.is(cp1.read(manifest('kube-controller-manager')), manager);
  for (const host of [cp1, cp2, w1]) {
    t.deepEqual(pinsOf((await readKubeconfig('/etc/kubernetes/kubelet.conf', host.disk)).ca), [caCertHash]);
    t.deepEqual(
      Object.entries(host.tree()).filter(([, text]) => old.some((ca) => text.includes(ca.split('\n').at(-3)))),
      [],
    );
    t.deepEqual((await succeed(host, 'status')).problems, []);
  }
  cp1.write({ '/srv/old.conf': admin });
  t.regex((await resultOf(cp1, 'rollout status --kubeconfig /srv/old.conf')).error.message, /401/);
  await resultOf(cp1, 'rollback --yes');
  t.true(isSignedBy(cp1.read(`${PKI}/etcd/peer.crt`), cp1.read(CAS[1])));
  t.false((await w1.join(oldJoin)).changed, 'the old pin still names this cluster');

  await succeed(cp1, `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
  const cp3 = await world.machine('cp3');
  await cp3.join(AS_CONTROL_PLANE);
  await succeed(cp1, 'certs renew apiserver');
  for (const cp of [cp1, cp3])
    t.true(isSignedBy(cp.read(`${PKI}/apiserver.crt`), old[0]), 'a pod from before accepts it');
});

test.serial(
  'the user may supply the new CA, and what could not be issued again stops the rotation first',
  async (t) => {
    const { cp1, api } = await rolloutCluster(t);
    cp1.write({ '/srv/keys.yaml': configText({ Cluster: { encryptionAlgorithm: 'ECDSA-P256' } }) });
    const { caCertHash } = await succeed(cp1, 'certs ca --out /srv/new --config /srv/keys.yaml');
    const [certificate, key] = ['crt', 'key'].map((part) => cp1.read(`/srv/new/ca.${part}`));
    await assertRefused(t, cp1, `${ROTATE} --ca /srv/none`, /none\/ca.crt does not exist/);
    cp1.write({ '/srv/new/ca.key': cp1.read('/srv/new/etcd/ca.key') });
    await assertRefused(t, cp1, `${ROTATE} --ca /srv/new`, /ca.key is not the key of/);
    cp1.write({ '/srv/new/ca.key': key, '/srv/new/ca.crt': certificate + cp1.read(CAS[0]) });
    await assertRefused(t, cp1, `${ROTATE} --ca /srv/new`, /vouches for the old CA/);
    // As an editor on Windows saves a file that has the key too.
    cp1.write({ '/srv/new/ca.crt': (certificate + key).replaceAll('\n', '\r\n') });

    const own = cp1.read(`${PKI}/front-proxy-ca.key`);
    cp1.remove(`${PKI}/front-proxy-ca.key`);
    t.regex((await resultOf(cp1, `${ROTATE} --ca /srv/new`)).error.message, /front-proxy-ca.crt has no key here/);
    t.is(api.get(configMap('nodeboot-rotation')), undefined);
    cp1.write({ [`${PKI}/front-proxy-ca.key`]: own });
    t.like(await succeed(cp1, `${ROTATE} --ca /srv/new`), { caCertHash });
    t.deepEqual([CAS[0], CAS[1]].map(cp1.read), [certificate, cp1.read('/srv/new/etcd/ca.crt')]);
    t.like(await succeed(cp1, `${ROTATE} --ca /srv/new`), { caCertHash, changed: false });
  },
);

test.serial("a daemon that is killed between a CA's key and its certificate finishes the step", async (t) => {
  const { cp1 } = await rolloutCluster(t);
  const old = cp1.read(`${PKI}/ca.key`);
  const { run } = cp1;
  let struck;
  const isMoment = (change) => !struck && change.endsWith(`write ${PKI}/ca.crt`) && cp1.read(`${PKI}/ca.key`) !== old;
  const rotating = succeed(cp1, ROTATE);
  // As systemd, which starts it again.
  cp1.run = async (work) => {
    const ending = await disturb(cp1, 'kill', isMoment, () => run(work));
    struck ??= ending.struck;
    return ending.struck ? run(work) : ending.result;
  };
  await rotating;
  t.truthy(struck);
  t.deepEqual((await succeed(cp1, 'status')).problems, []);
});
