import test from 'ava';
import { redactor } from '../../src/support/redaction.ts';

const redact = redactor([]);

test('a secret is hidden in each form that a config or a log gives it', (t) => {
  for (const text of [
    'password: SECRET and SECRET',
    '- token: "SECRET \\" SECRET"\r\n',
    'secret: |-\n    SECRET\n    SECRET\nnext: line',
    '{"identitytoken":"SECRET"}',
    String.raw`msg="{\"client_secret\": \"SECRET\"}"`,
    'run --oidc-client-secret SECRET --next',
    '- --registry-password\n- SECRET',
    '["--api-key", "SECRET"]',
    '- value: SECRET\n  name: VAULT_TOKEN',
    '{\n  "name": "oidc-client-secret",\n  "value": "SECRET"\n}',
    'export GITHUB_TOKEN=SECRET',
    'socks5://user:SECRET@SECRET@proxy',
    'https://SECRET@git.example/repo',
    'GET https://files.example/b.tar?X-Amz-Date=1&X-Amz-Signature=SECRET failed',
    'Proxy-Authorization: Basic SECRETSECRET',
    '-----BEGIN EC PRIVATE KEY-----\nSECRETSECRETSECRET',
  ])
    t.notRegex(redact(text), /SECRET/, text);
});

test('what only resembles one stays, and so does all after a key that was cut off', (t) => {
  for (const text of [
    '--enable-bootstrap-token-auth=true --authorization-mode=Node,RBAC',
    '--token-auth-file=/etc/kubernetes/tokens.csv --kubelet-client-key=/pki/client.key',
    'authorization:\n  mode: Webhook',
    `--discovery-token-ca-cert-hash sha256:${'ab'.repeat(32)}`,
    'Get "https://10.0.0.1:6443/api/v1/nodes?limit=500": connection refused',
  ])
    t.is(redact(text), text);
  t.is(redact('-----BEGIN PRIVATE KEY-----MIIE…\nthe next line.'), '<redacted>\nthe next line.');
});
