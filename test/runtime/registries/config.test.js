import test from 'ava';
import { parseConfig } from '../../../src/config/config.ts';
import { formatDocuments, registryPasswords, withHeaders, withoutSecrets } from '../../../src/config/print.ts';
import { checkRegistries } from '../../../src/runtime/registries/registries.ts';
import { runLine } from '../../helpers/commands.js';
import { fakeMachine } from '../../helpers/fake-host.js';
import { registriesYaml, serverCertificate } from '../../helpers/registries.js';

const { ca, key } = await serverCertificate('127.0.0.1');
const HEAD = 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\nregistries:\n';
const read = (entries) => {
  const config = parseConfig('join', HEAD + entries.replaceAll(/^/gm, '  '));
  checkRegistries(config);
  return config.documents.NodebootConfiguration.registries;
};

test('a bad entry is refused with its line, and without its password', (t) => {
  const cases = {
    'https://a.example: {}': /^config:4: registries\.https:\/\/a\.example: expected "\*" or a host/,
    'a.example/team: {}': /no scheme, login or path/,
    '"..": {}': /expected "\*" or a host/,
    'me:hunter2@a.example: {}': /^config:3: registries: expected "\*" or a host/,
    'index.docker.io: {}': /expected docker\.io/,
    'a.example:\n  mirror: []': /^config:5: .*nearest known one is "mirrors"/,
    'a.example:\n  mirrors: [m.example]': /^config:5: .*mirrors\[0\]: expected an https/,
    'a.example: {mirrors: ["https://me:hunter2@m.example"]}': /no login in a URL/,
    'a.example: {ca: /etc/ca.crt}': /use caFile/,
    [`a.example: {ca: ${JSON.stringify(ca + key)}}`]: /found a private key/,
    [`a.example: {ca: ${JSON.stringify(ca)}, caFile: /ca.crt}`]: /ca or caFile/,
    'a.example: {username: "me:hunter2"}': /no colon/,
    'a.example: {password: hunter2}': /^config:4: registries\.a\.example: expected a username/,
    'a.example: {username: me, password: hunter2, passwordFile: /p}': /password or passwordFile/,
    '"*": {username: me, password: hunter2}': /expected only mirrors/,
    'a.example: {mirrors: ["http://m.example"]}\nm.example: {username: me, password: hunter2}': /without TLS/,
    '"*": {mirrors: ["http://m.example:80"]}\nm.example:80: {username: me, password: hunter2}': /without TLS/,
  };
  for (const [entries, message] of Object.entries(cases))
    t.notRegex(t.throws(() => read(entries), { code: 'CONFIG_INVALID', message }, entries).message, /hunter2/);
});

test('a login may go to loopback without TLS, and a password that looks like a number stays as written', (t) => {
  t.deepEqual(read('"*": {mirrors: ["http://127.0.0.1:5000/"]}\n127.0.0.1:5000: {username: no, password: 0x10}'), {
    '*': { mirrors: ['http://127.0.0.1:5000'] },
    '127.0.0.1:5000': { username: 'no', password: '0x10' },
  });
});

test('the passwords and the rest make two files, which give the same config again', async (t) => {
  const registries = { 'a.example': { username: 'me', password: 'hunter2' }, 'b.example': { mirrors: [] } };
  const { documents } = parseConfig('join', registriesYaml(registries));
  const [open, secret] = [withoutSecrets, registryPasswords].map((part) =>
    formatDocuments(withHeaders(part(documents))),
  );
  t.notRegex(open, /hunter2|password/);
  t.deepEqual(registryPasswords(parseConfig('join', open).documents), {});

  const files = { '/etc/nodeboot/config.d/50.yaml': open, '/etc/nodeboot/config.d/51.yaml': secret };
  const { stdout } = await runLine('nodeboot', ['config', 'print'], (await fakeMachine(t, { files })).context());
  t.deepEqual(parseConfig('join', stdout).documents.NodebootConfiguration.registries, {
    ...registries,
    'a.example': { username: 'me', password: '<redacted>' },
  });
});
