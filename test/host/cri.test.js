import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import test from 'ava';
import { connectCri } from '../../src/host/cri/grpc.ts';
import { runtimeReplies, serveCri } from '../helpers/fake-cri.js';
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
