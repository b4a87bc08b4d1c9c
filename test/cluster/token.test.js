import test from 'ava';
import { skip } from '../helpers/fake-clock.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const CREATE = 'token create zzzzzz.0123456789abcdef';

test.serial('a token that exists stands for a new one only if it is alive and can do the same', async (t) => {
  const { cp1 } = await fakeCluster(t);
  await succeed(cp1, `${CREATE} --ttl 1m`);
  t.false((await succeed(cp1, `${CREATE} --ttl 1m`)).changed);
  for (const option of ['--ttl 0', '--usages signing', '--groups system:bootstrappers:other'])
    t.regex(
      (await resultOf(cp1, `${CREATE} ${option}`)).error?.message ?? '',
      /zzzzzz exists already, with the usages/,
    );

  skip(120_000);
  t.true((await succeed(cp1, `${CREATE} --ttl 0`)).changed);
  t.is((await succeed(cp1, 'token list')).tokens.find(({ token }) => token.startsWith('zzzzzz')).expires, undefined);
});
