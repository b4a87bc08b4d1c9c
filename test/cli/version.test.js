import test from 'ava';
import manifest from '../../package.json' with { type: 'json' };
import { nodeboot } from '../helpers/cli.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';

/** Runs a line on that day, as if on Node.js 22.1.0, whose life ends on 2027-04-30. */
function runOn(day, line) {
  const preload = `Date.now = () => ${Date.parse(day)}; Object.defineProperty(process.versions, 'node', { value: '22.1.0' });`;
  return nodeboot(line.split(' '), {
    env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(preload)}` },
  });
}

test('version names its Node.js apart from what scripts read, and does not warn while that gets fixes', async (t) => {
  t.like(await runOn('2027-04-30', 'version'), { exitCode: 0, stdout: manifest.version, stderr: 'Node.js 22.1.0' });
});

test('past the end of life, version warns on stderr and still succeeds', async (t) => {
  for (const [line, stdout] of [
    ['version', manifest.version],
    ['version -o short', `v${manifest.version}`],
  ]) {
    const result = await runOn('2027-05-01', line);
    t.like(result, { exitCode: 0, stdout });
    t.regex(result.stderr, /^warning: Node\.js 22\.1\.0 reached its end of life on 2027-04-30.*$/m);
  }
});

test('the JSON has the release and its end of life', async (t) => {
  t.deepEqual(JSON.parse((await runOn('2027-05-01', 'version -o json')).stdout), {
    schemaVersion: 1,
    ok: true,
    version: manifest.version,
    nodejs: { version: '22.1.0', endOfLife: '2027-04-30', pastEndOfLife: true },
  });
});

test("in kubeadm's place, version says nothing of Node.js", async (t) => {
  const host = await fakeWorld(t).machine('w1', { kubeletVersion: '1.33.4' });
  const claim = (value) => Object.defineProperty(process.versions, 'node', { value });
  const { node } = process.versions;
  t.teardown(() => claim(node));
  claim('21.7.3');
  for (const format of ['text', 'short', 'json', 'yaml']) {
    const { stdout, ...rest } = await host.cli(`kubeadm version -o ${format}`);
    t.like(rest, { exitCode: 0, stderr: '' });
    t.regex(stdout, /v1\.33\.4/);
    t.notRegex(stdout, /node\.?js|21\.7\.3/i);
  }
});
