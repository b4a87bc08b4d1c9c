import test from 'ava';
import { skip } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY, fakeCluster } from '../helpers/fake-control-plane.js';
import { succeed } from '../helpers/fake-upgrade.js';

const UPLOAD = 'init phase upload-certs --upload-certs';
const SAME_KEY = `${UPLOAD} --certificate-key ${CERTIFICATE_KEY}`;
const SECRET = '/api/v1/namespaces/kube-system/secrets/kubeadm-certs';
const MINUTE_MS = 60_000;

const changesOf = async (machine, line) =>
  (await succeed(machine, line)).changes.map(
    ({ action, target }) => `${action} ${target.replace(/.*\/|(?<=token)-.*/g, '')}`,
  );
const timersOf = async (machine) =>
  (await succeed(machine, 'token list')).tokens.filter(({ usages }) => usages.length === 0);

test.serial('an upload changes only what differs, and keeps one token', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const [{ token }] = await timersOf(cp1);
  t.like(await succeed(cp1, SAME_KEY), { changed: false, certificateKey: CERTIFICATE_KEY });
  t.false((await succeed(cp1, `${SAME_KEY} --dry-run`)).changed);

  skip(61 * MINUTE_MS);
  t.deepEqual(await changesOf(cp1, SAME_KEY), ['update bootstrap-token']);
  t.true(Date.parse((await timersOf(cp1))[0].expires) > Date.now() + 119 * MINUTE_MS);

  const path = '/etc/kubernetes/pki/sa.pub';
  cp1.write({ [path]: `${cp1.read(path)}\n` });
  for (const line of [SAME_KEY, UPLOAD, SAME_KEY])
    t.true((await changesOf(cp1, line)).includes('update kubeadm-certs'));
  t.deepEqual(
    (await timersOf(cp1)).map((timer) => timer.token),
    [token],
  );
  const cp2 = await world.machine('cp2');
  await cp2.join(AS_CONTROL_PLANE);
  t.is(cp2.read(path), cp1.read(path));
});

test.serial('a token that is at its end, or that a node could join with, is not prolonged', async (t) => {
  const { cp1 } = await fakeCluster(t);
  skip(119.5 * MINUTE_MS);
  t.deepEqual(await changesOf(cp1, SAME_KEY), ['create bootstrap-token', 'update kubeadm-certs']);
  const api = await cp1.api();
  const secret = api.get(SECRET);
  api.put(SECRET, {
    ...secret,
    metadata: { ...secret.metadata, ownerReferences: [{ name: 'bootstrap-token-abcdef' }] },
  });
  t.deepEqual(await changesOf(cp1, SAME_KEY), ['create bootstrap-token', 'update kubeadm-certs']);
});
