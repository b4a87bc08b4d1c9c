import { readFileSync } from 'node:fs';
import test from 'ava';
import { renderDaemonUnit } from '../../src/node/daemon-unit.render.ts';

test('the packaged unit is the one that bake writes', (t) => {
  const packaged = readFileSync(new URL('../../systemd/nodeboot.service', import.meta.url), 'utf8');
  t.is(packaged, renderDaemonUnit(['/usr/bin/nodeboot']));
});

test('a path stays one word', (t) => {
  t.regex(
    renderDaemonUnit(['/opt/a b/node', '/opt/100%/n.cjs']),
    /^ExecStart="\/opt\/a b\/node" \/opt\/100%%\/n\.cjs daemon$/m,
  );
});
