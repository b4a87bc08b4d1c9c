import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';
import { API_SERVER, editSettings, succeed } from '../helpers/fake-upgrade.js';

const SECRET = /hunter2/;
const settings = (word) => ({
  encryptionAlgorithm: 'ECDSA-P256',
  apiServer: {
    extraArgs: [{ name: 'oidc-client-secret', value: `hunter2-flag-${word}` }],
    extraEnvs: [
      { name: 'AWS_SECRET_ACCESS_KEY', value: `hunter2-aws-${word}` },
      { name: 'GOGC', value: `${word.length}0` },
      { name: 'PASSWORD_OF_DB', value: `hunter2 first\n\nhunter2 ${word}\n` },
    ],
  },
});

test.serial("a secret in a component's settings is only in files of root's, and no command shows it", async (t) => {
  const world = fakeWorld(t);
  const cp1 = await world.machine('cp1');
  const write = (word) => cp1.write({ '/srv/c.yaml': configText({ ClusterConfiguration: settings(word) }) });
  const hides = async (line) => {
    const outputs = [await cp1.cli(`nodeboot ${line} --verbose`), await cp1.cli(`nodeboot ${line} -o json`)];
    t.notRegex(JSON.stringify(outputs), SECRET, line);
    return outputs[0].stdout;
  };
  write('old');
  t.regex(await hides('config print --config /srv/c.yaml'), /GOGC\n +value: "30"[^]*<redacted>/);
  t.regex(await hides('init --config /srv/c.yaml --dry-run --diff'), /AWS_SECRET_ACCESS_KEY\n.*<redacted>/);
  await hides('init --config /srv/c.yaml');
  await world.settle();
  t.regex(cp1.read(API_SERVER), SECRET);

  write('newer');
  t.regex(await hides('init --config /srv/c.yaml --dry-run --diff'), /-.*value: "30"\n\+.*value: "50"/);
  await cp1.daemonPass();
  t.regex(await hides('rollout --config /srv/c.yaml --dry-run'), /"50"/);
  await editSettings(cp1, settings('edited'));
  t.regex(await hides('upgrade diff 1.34.3'), /"60"/);
  cp1.edit(API_SERVER, 'hunter2-aws-old', 'hunter2-by-hand');
  for (const line of ['status', 'init --config /srv/c.yaml', 'init', 'upgrade node --dry-run', 'rollout history'])
    await hides(line);

  await succeed(cp1, 'support-bundle /srv/node.tar.gz');
  t.notRegex(execFileSync('tar', ['-xzOf', `${cp1.root}/srv/node.tar.gz`], { encoding: 'utf8' }), SECRET);
  const holders = Object.entries(cp1.tree()).filter(([path, text]) => SECRET.test(text) && !path.startsWith('/srv/'));
  t.true(holders.some(([path]) => path.endsWith('/state.json')));
  for (const [path] of holders) t.is(statSync(cp1.root + path).mode & 0o777, 0o600, path);
});
