import test from 'ava';
import { parseYamlFields, toYaml } from '../../src/support/yaml.ts';
import { JOINABLE, fakeCluster } from '../helpers/fake-control-plane.js';

const ADMIN = '/etc/kubernetes/admin.conf';

test('an admin.conf with a credential plugin is inspected, and neither run nor replaced', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const config = parseYamlFields(cp1.read(ADMIN));
  config.users[0].user = { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: '/plugin' } };
  cp1.write({ [ADMIN]: toYaml(config) });
  Object.defineProperty(cp1.outputs, '/plugin', { get: () => t.fail('The plugin was run') });

  t.false((await cp1.init(JOINABLE)).changed);
  await cp1.renew();
  await cp1.status();
  t.is(cp1.read(ADMIN), toYaml(config));
});
