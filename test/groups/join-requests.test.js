import 'reflect-metadata';
import { webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import test from 'ava';
import { checkJoinRequest } from '../../src/groups/join-requests.ts';
import { readRequest } from '../../src/pki/x509.ts';

const SUBJECT = 'O=system:nodes, CN=system:node:w1';
const USAGES = ['digital signature', 'client auth'];

async function check({ subject = SUBJECT, names, usages = USAGES, pattern = 'w\\d+|pool-.*', edit = (pem) => pem }) {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
  const extensions = names ? [new x509.SubjectAlternativeNameExtension(names)] : [];
  const made = await x509.Pkcs10CertificateRequestGenerator.create({
    name: subject,
    keys,
    signingAlgorithm,
    extensions,
  });
  return checkJoinRequest({ spec: { usages } }, await readRequest(edit(made.toString('pem'))), pattern);
}

test("a kubelet's request gives its name, with either set of usages", async (t) => {
  t.deepEqual(await check({}), { name: 'w1' });
  t.deepEqual(await check({ usages: ['key encipherment', ...USAGES] }), { name: 'w1' });
});

const DENIED = {
  'a name that only begins as the pattern': [{ subject: `${SUBJECT}x` }, /namePattern/],
  'a name that only ends as the pattern': [{ subject: 'O=system:nodes, CN=system:node:a-pool-1' }, /namePattern/],
  'a name that is a path': [{ subject: 'O=system:nodes, CN=system:node:pool-/../cp1' }, /common name/],
  'no name': [{ subject: 'O=system:nodes, CN=system:node:', pattern: '.*' }, /common name/],
  "a user's name": [{ subject: 'O=system:nodes, CN=w1' }, /common name/],
  'a second common name': [{ subject: `${SUBJECT}, CN=system:node:cp1` }, /common name/],
  'a second common name in one set': [{ subject: `${SUBJECT}+CN=system:node:cp1` }, /common name/],
  'a second group': [{ subject: `${SUBJECT}, O=system:masters` }, /organization/],
  'no group': [{ subject: 'CN=system:node:w1' }, /organization/],
  'a DNS name': [{ names: [{ type: 'dns', value: 'w1' }] }, /alternative names/],
  'an address': [{ names: [{ type: 'ip', value: '10.0.0.1' }] }, /alternative names/],
  'a URI': [{ names: [{ type: 'url', value: 'spiffe://a/b' }] }, /alternative names/],
  "a server's usage": [{ usages: [...USAGES, 'server auth'] }, /usages/],
  'too few usages': [{ usages: ['client auth'] }, /usages/],
  'two requests in one': [{ edit: (pem) => `${pem}\n${pem}` }, /not a request/],
};

for (const [what, [request, why]] of Object.entries(DENIED))
  test(`a request with ${what} is denied`, async (t) => t.regex((await check(request)).denial, why));
