import test from 'ava';
import { outputOf } from '../helpers/commands.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';

test.serial('an endpoint without a port is stored with one, and means the same on a second run', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  const given = { '--control-plane-endpoint': 'api.example', '--apiserver-bind-port': '8443' };
  await cp1.init(given);
  const { cluster } = JSON.parse(cp1.read('/var/lib/nodeboot/control-plane.json'));
  t.is(cluster.controlPlaneEndpoint, 'api.example:8443');
  t.false((await cp1.init(given)).changed);
  t.regex(await outputOf(cp1, 'nodeboot token create --print-join-command'), / api\.example:8443 /);
  await t.throwsAsync(cp1.init({ '--control-plane-endpoint': 'api.example:443' }), { code: 'CONFIG_INVALID' });
});
