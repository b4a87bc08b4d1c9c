import { once } from 'node:events';
import test from 'ava';
import { serveMetrics } from '../../../src/daemon/supervisor/metrics.ts';

test('health and metrics follow the last reconcile, on loopback alone', async (t) => {
  const state = { passes: { ok: 3, failed: 1 } };
  const server = serveMetrics(0, state);
  t.teardown(() => server.close().closeAllConnections());
  if (!server.listening) await once(server, 'listening');
  const { address, port } = server.address();
  t.is(address, '127.0.0.1');
  const get = async (path) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`);
    return [response.status, await response.text()];
  };

  t.is((await get('/healthz'))[0], 503);
  const certificates = [{ path: '/a "b"\\c.crt', expiresAt: '2030-01-01T00:00:00Z' }];
  state.last = {
    ok: true,
    endedAt: 5000,
    durationMs: 250,
    daemon: { phase: 'member', problems: [], drift: [{}], certificates },
  };
  t.deepEqual(await get('/healthz'), [200, 'ok\n']);
  const lines = (await get('/metrics'))[1].split('\n');
  for (const line of [
    'nodeboot_healthy 1',
    'nodeboot_phase{phase="member"} 1',
    'nodeboot_passes_total{result="failed"} 1',
    'nodeboot_last_pass_duration_seconds 0.25',
    'nodeboot_drift 1',
    String.raw`nodeboot_certificate_expiry_timestamp_seconds{path="/a \"b\"\\c.crt"} 1893456000`,
  ])
    t.true(lines.includes(line), line);

  Object.assign(state.last, { ok: false, error: { code: 'KUBELET_EXITED', message: 'It exited' } });
  t.deepEqual(await get('/healthz'), [503, 'KUBELET_EXITED: It exited\n']);
  t.regex((await get('/metrics'))[1], /^nodeboot_last_pass_error\{code="KUBELET_EXITED"\} 1$/m);
  t.is((await get('/'))[0], 404);
});
