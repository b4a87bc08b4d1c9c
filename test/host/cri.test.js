import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import test from 'ava';
import { connectCri } from '../../src/host/cri/grpc.ts';
import { field, message, runtimeReplies, serveCri } from '../helpers/fake-cri.js';
import { makeTree } from '../helpers/tree.js';

function clientOf(t) {
  const path = join(makeTree(t, {}), 'cri.sock');
  const cri = connectCri(`unix://${path}`);
  t.teardown(() => cri.close());
  return { path, cri };
}

test('a runtime that hangs up on "application/grpc+proto", as CRI-O does, answers nodeboot', async (t) => {
  const { path, cri } = clientOf(t);
  const calls = await serveCri(t, path, runtimeReplies({ name: 'cri-o', version: '1.34.1' }));
  const session = connectHttp2('http://localhost', { createConnection: () => connect({ path }) });
  const headers = { ':method': 'POST', ':path': '/runtime.v1.RuntimeService/Version' };
  session.request({ ...headers, 'content-type': 'application/grpc+proto' }).end();
  await once(session, 'close');
  t.deepEqual(calls, []);
  t.deepEqual(await cri.version(), { name: 'cri-o', version: '1.34.1', api: 'v1' });
});

test('a client whose first call came too early works once the runtime is up', async (t) => {
  const { path, cri } = clientOf(t);
  await t.throwsAsync(cri.cgroupDriver(), { message: 'the socket does not exist' });
  await serveCri(t, path, runtimeReplies({ reports: 'cgroupfs' }));
  t.is(await cri.cgroupDriver(), 'cgroupfs');
});

test("a job's sandbox and container are named by the IDs that the runtime gave them", async (t) => {
  const { path, cri } = clientOf(t);
  const metadata = message(field(1, 'job'), field(2, 'uid'), field(3, 'kube-system'));
  const seen = message(field(1, 'kubernetes.io/config.seen'), field(2, '1970-01-01T01:00:01.500000123+01:00'));
  const calls = await serveCri(t, path, {
    ...runtimeReplies(),
    ...{ RunPodSandbox: field(1, 'sandbox'), CreateContainer: field(1, 'container'), StartContainer: message() },
    ListContainers: field(1, message(field(1, 'container'), field(2, 'sandbox'), field(6, 3))),
    ContainerStatus: field(1, field(7, 2)),
    ListPodSandbox: field(1, message(field(1, 'sandbox'), field(2, metadata), field(3, 1), field(6, seen))),
    ...{ StopPodSandbox: message(), RemovePodSandbox: message() },
  });
  const job = { name: 'job', image: 'etcd', command: ['true'], folder: '/a', logFolder: '/b', cgroupDriver: 'systemd' };
  t.is(await cri.startJob(job), 'container');
  t.like(await cri.listContainers(), [{ id: 'container', sandboxId: 'sandbox', state: 'other' }]);
  t.like(await cri.containerExit('container'), { exitCode: 2 });
  t.deepEqual(await cri.listSandboxes(), [
    { id: 'sandbox', name: 'job', namespace: 'kube-system', isStopped: true, seenAt: 1500 },
  ]);
  await cri.removeSandbox('sandbox');

  const sent = Object.fromEntries(calls.map(({ method, request }) => [method, request]));
  t.is(sent.CreateContainer.indexOf(field(1, 'sandbox')), 0);
  t.true(sent.CreateContainer.includes(field(18, 'etcd')), "CRI-O needs the user's name for the image");
  for (const method of ['StartContainer', 'ContainerStatus']) t.deepEqual(sent[method], field(1, 'container'));
  for (const method of ['StopPodSandbox', 'RemovePodSandbox']) t.deepEqual(sent[method], field(1, 'sandbox'));
});
