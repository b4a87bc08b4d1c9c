import test from 'ava';
import { connectOverHttps } from '../../src/kube/https.ts';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';

test('the body of a DELETE arrives, and the connection serves the next request', async (t) => {
  const cluster = await startCluster(t);
  cluster.nodes.w1 = {};
  const api = connectOverHttps({})({ server: cluster.server, ca: cluster.ca, token: TOKEN });
  t.teardown(() => api.close());
  const body = { preconditions: { uid: 'é' } };
  await api.call('DELETE', '/api/v1/nodes/w1', { body });
  await api.call('GET', '/api/v1/nodes/w1');
  t.deepEqual(
    cluster.requests.map((request) => request.body),
    [body, ''],
  );
});
