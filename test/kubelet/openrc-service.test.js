import test from 'ava';
import { execaSync } from 'execa';
import { renderOpenRcScript } from '../../src/kubelet/openrc-service.render.ts';

test('the service needs the cgroups to be mounted', (t) => {
  const script = renderOpenRcScript({ program: '/usr/bin/kubelet' });
  const input = `need() { echo "$@"; }\nafter() { :; }\n${script}depend`;
  t.is(execaSync('sh', { input }).stdout, 'cgroups');
});
