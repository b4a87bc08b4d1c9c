import test from 'ava';
import { driverFromFiles } from '../../src/runtime/cgroup-driver.observe.ts';
import { fakeMachine } from '../helpers/fake-host.js';
import { CONTAINERD_CONFIGS } from './containerd-configs.js';

async function driverOf(t, files, { answers, installed } = {}) {
  const machine = await fakeMachine(t, {
    runtime: false,
    files: Object.fromEntries(Object.entries(files).map(([name, text]) => [`/etc/containerd/${name}`, text])),
    outputs: installed ? { containerd: `containerd github.com/containerd/containerd/v2 v${installed} 1a2b3c` } : {},
  });
  const runtime = answers && `containerd ${answers}`;
  return (await driverFromFiles(machine.context().host, 'unix:///run/containerd/containerd.sock', runtime))?.value;
}

for (const { title, files, drivers } of CONTAINERD_CONFIGS) {
  test(title, async (t) => {
    for (const [release, driver] of Object.entries(drivers)) {
      t.is(await driverOf(t, files, { answers: `${release}.4` }), driver, `${release} answers`);
      t.is(await driverOf(t, files, { installed: `${release}.4` }), driver, `${release} is down`);
    }
  });
}

test('a containerd of unknown release is the oldest that accepts the files', async (t) => {
  for (const { title, files, drivers } of CONTAINERD_CONFIGS) {
    t.is(await driverOf(t, files), drivers[1.7] ?? drivers[2.1], title);
  }
});

test('an import that is missing or broken gives no driver', async (t) => {
  const files = { 'config.toml': 'version = 2\nimports = ["a.toml"]\n' };
  t.is(await driverOf(t, files), undefined);
  t.is(await driverOf(t, { ...files, 'a.toml': '[[' }), undefined);
});
