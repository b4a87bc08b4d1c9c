import { once } from 'node:events';

/** Has a server listen on loopback until the test ends, and gives its port. */
export async function listen(t, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  return server.address().port;
}
