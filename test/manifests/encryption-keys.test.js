import test from 'ava';
import {
  PLAIN_CONFIG,
  rotatedResources,
  usesKms,
  withKey,
  withReadersOf,
} from '../../src/manifests/encryption-keys.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';

const KEY = { name: 'new', secret: 'bmV3' };
const USERS = `kind: EncryptionConfiguration
resources:
  - { resources: [events], providers: [identity: {}] }
  - resources: ['*.*']
    providers: [aesgcm: { keys: [{ name: a, secret: YQ== }] }, aescbc: { keys: [{ name: b, secret: Yg== }] }]`;

const rulesOf = (text) =>
  parseYamlFields(text).resources.map(({ providers }) =>
    providers
      .flatMap((item) =>
        Object.entries(item).flatMap(([type, { keys }]) => keys?.map(({ name }) => `${type}:${name}`) ?? type),
      )
      .join(' '),
  );

test('each pass is safe to repeat, keeps the type of key, and leaves an exemption alone', (t) => {
  let text = USERS;
  for (const [role, rule] of [
    ['reads', 'aesgcm:a aesgcm:new aescbc:b'],
    ['writes', 'aesgcm:new aesgcm:a aescbc:b'],
    ['alone', 'aesgcm:new'],
  ]) {
    text = withKey(text, KEY, role);
    t.deepEqual(rulesOf(text), ['identity', rule]);
    t.is(withKey(text, KEY, role), text);
  }
  t.deepEqual(
    [rotatedResources(USERS), usesKms(USERS), usesKms(USERS.replace('aescbc', 'kms'))],
    [['*.*'], false, true],
  );
});

test('a first key only reads until its turn, and what is in plain stays readable', (t) => {
  const trusting = withKey(PLAIN_CONFIG, KEY, 'reads');
  t.deepEqual(rulesOf(trusting), ['identity secretbox:new']);
  t.deepEqual(rulesOf(withKey(trusting, KEY, 'alone')), ['secretbox:new identity']);
  t.deepEqual(rulesOf(withReadersOf(withKey(trusting, KEY, 'alone'), USERS)), [
    'secretbox:new identity aesgcm:a aescbc:b',
  ]);
});
