import test from 'ava';
import { connectionError, explainNetworkError } from '../../src/net/transport.ts';
import { BALANCER_SERVER } from '../../src/support/balancer-address.ts';
import { RetryableError } from '../../src/support/errors.ts';

test('a certificate for other names is waited out only behind the local balancer', (t) => {
  const isRetried = (server) =>
    explainNetworkError(server, connectionError('ERR_TLS_CERT_ALTNAME_INVALID')) instanceof RetryableError;
  t.deepEqual([BALANCER_SERVER, 'https://10.0.0.1:6443'].map(isRetried), [true, false]);
});
