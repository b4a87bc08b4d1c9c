import test from 'ava';
import { keysForSecrets } from '../../src/manifests/encryption.ts';
import { keyNameOfValue, opens } from '../../src/manifests/stored-value.ts';
import { toYaml } from '../../src/support/yaml.ts';

// The starts of what real API servers have put into etcd, with the secret "two" and 29 spaces.
const STORED = [
  [
    'secretbox',
    'two',
    'azhzOmVuYzpzZWNyZXRib3g6djE6dHdvOnIfpEVjYDbAiT66jloE8Y0f0X9a60rNv2nGOlNf/QsThMbXSDq6W/yNp+Q/mNFwXJFlcyefQDB0nAtXpSlHDLiV',
  ],
  [
    'aesgcm',
    'two',
    'azhzOmVuYzphZXNnY206djE6dHdvOv89ePyFV1jM5dvJkP8ono1uqyghHlvwc+POStV/AHQjQXLHyMUFA/atUbTG7Skogpi1d5nrRw2XDAUdzrnxXEjLwWKp',
  ],
  [
    'aescbc',
    'one',
    'azhzOmVuYzphZXNjYmM6djE6b25lOn5U2PBd+8O2FmsoFxYbPOZB2ZvFOAoazhtuymvwjodkQ4irZkm7ezO8eCAwZbVQtAp7/lAVzUKBi+rrlgFemevYojSV',
  ],
];

const keyOf = (provider) =>
  keysForSecrets({ text: toYaml({ resources: [{ resources: ['secrets'], providers: [provider] }] }) })[0];
const localKey = (provider, name, secret) => keyOf({ [provider]: { keys: [{ name, secret: btoa(secret) }] } });

test('a value is opened only by the provider, name and secret that it was stored with', (t) => {
  for (const [provider, name, text] of STORED) {
    const [value, secret] = [Buffer.from(text, 'base64'), 'two'.padEnd(32)];
    t.is(keyNameOfValue(value), `the ${provider} key ${name}`);
    t.true(opens(localKey(provider, name, secret), value), provider);
    const others = [
      localKey(provider, name, 'one'.padEnd(32)),
      localKey(provider, name, 'short'),
      localKey(provider, 'other', secret),
      keyOf({ identity: {} }),
    ];
    for (const other of others) t.false(opens(other, value), other.id);
  }
});

test("a plain value needs the provider identity, and a plugin's its name", (t) => {
  const [plain, sealed] = [Buffer.from('k8s\0...'), Buffer.from('k8s:enc:kms:v2:vault:...')];
  const keys = [
    keyOf({ identity: {} }),
    ...['vault', 'other'].map((name) => keyOf({ kms: { name, apiVersion: 'v2' } })),
  ];
  t.deepEqual(
    keys.map((key) => [opens(key, plain), opens(key, sealed)]),
    [
      [true, false],
      [false, true],
      [false, false],
    ],
  );
});
