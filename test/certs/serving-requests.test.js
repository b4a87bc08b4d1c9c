import 'reflect-metadata';
import { webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import test from 'ava';
import { findDenial } from '../../src/certs/serving-requests.ts';
import { readRequest } from '../../src/pki/x509.ts';

const RULES = { dnsNamePattern: 'a.*', ipPrefixes: ['10.0.0.0/24', 'fd00::/64'] };
const DNS = {
  a: ['10.0.0.5', 'fd00::5'],
  'a.example': ['10.0.0.5'],
  'a.far': ['10.0.0.5', '192.0.2.1'],
  'auth.example': ['10.0.0.5'],
};
const lookup = { resolve: async (name) => DNS[name] ?? [], isReserved: async (name) => name === '10.0.0.1' };

async function pemOf({ subject = 'O=system:nodes, CN=system:node:a', names = ['dns:a', 'ip:10.0.0.5'] }) {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
  const list = names.map((text) => /^(?<type>\w+):(?<value>.*)/.exec(text).groups);
  const extensions = names.length > 0 ? [new x509.SubjectAlternativeNameExtension(list)] : [];
  return (
    await x509.Pkcs10CertificateRequestGenerator.create({ name: subject, keys, signingAlgorithm, extensions })
  ).toString('pem');
}

async function denialOf({ spec, rules, alter = (pem) => pem, ...request }) {
  const usual = { username: 'system:node:a', groups: ['system:nodes'], usages: ['digital signature', 'server auth'] };
  const parsed = await readRequest(alter(await pemOf(request)));
  return findDenial({ spec: { ...usual, ...spec } }, parsed, { ...RULES, ...rules }, lookup);
}

test("a node's own name and addresses are approved", async (t) => {
  for (const given of [
    {},
    { names: ['dns:a', 'ip:fd00:0::5'] },
    { names: ['ip:10.0.0.5'] },
    { names: ['dns:a', 'dns:a.example'], rules: { maxDnsNames: 2 } },
    { names: ['dns:a.unknown', 'ip:10.0.0.9'], rules: { skipDnsLookup: true } },
    { spec: { expirationSeconds: 367 * 86_400 } },
  ])
    t.is(await denialOf(given), undefined, JSON.stringify(given));
});

test('without rules, a node gets the addresses of its Node that are not known to be those of another', async (t) => {
  const node = (name, status, ...names) => ({
    metadata: { name },
    status: { addresses: names.map((address) => ({ address })), conditions: [{ type: 'Ready', status }] },
  });
  const nodes = async () => [
    node('a', 'True', 'a.example', '10.0.0.5', '10.0.0.6', '10.0.0.7', '10.0.0.1', 'dead', 'hook.default.svc'),
    node('b', 'True', '10.0.0.6'),
    node('dead', 'Unknown', '10.0.0.7'),
  ];
  const spec = { username: 'system:node:a', groups: ['system:nodes'], usages: ['server auth'] };
  const denial = async (...names) =>
    findDenial({ spec }, await readRequest(await pemOf({ names })), undefined, { ...lookup, nodes });
  t.is(await denial('dns:a', 'dns:a.example', 'ip:10.0.0.5', 'ip:10.0.0.7'), undefined);
  t.regex(await denial('ip:10.0.0.9'), /not an address of its Node/);
  t.regex(await denial('ip:10.0.0.6'), /belongs to b/);
  t.regex(await denial('dns:dead'), /belongs to dead/);
  t.regex(await denial('dns:hook.default.svc'), /a Service/);
  t.regex(await denial('ip:10.0.0.1'), /an API server/);
});

const renamed = (pem) => {
  const der = Buffer.from(pem.replaceAll(/-.*-|\n/g, ''), 'base64')
    .toString('latin1')
    .replace('node:b', 'node:a');
  return `-----BEGIN CERTIFICATE REQUEST-----\n${btoa(der)}\n-----END CERTIFICATE REQUEST-----`;
};

const DENIED = [
  [{ spec: { username: 'system:bootstrap:abcdef' } }, /not a node/],
  [{ spec: { groups: ['system:authenticated'] } }, /not a node/],
  [{ spec: { username: 'system:node:b' } }, /common name/],
  [{ subject: 'O=system:nodes, O=system:masters, CN=system:node:a' }, /organization/],
  [{ spec: { usages: ['server auth', 'client auth'] } }, /usages/],
  [{ spec: { expirationSeconds: 367 * 86_400 + 1 } }, /367 days/],
  [{ subject: 'O=system:nodes, CN=system:node:b', alter: renamed }, /own key/],
  [{ alter: (pem) => `${pem}\n${pem}` }, /own key/],
  [{ alter: () => 'garbage' }, /own key/],
  [{ names: [] }, /no name/],
  [{ names: ['dns:a', 'url:spiffe://cluster/admin'] }, /neither/],
  [{ names: ['dns:a', 'email:a@example.com'] }, /neither/],
  [{ names: ['dns:a', 'dns:a.example'] }, /2 DNS names/],
  [{ names: ['dns:auth.example'] }, /not a name of this node/],
  [{ names: ['dns:a.*.example'], rules: { skipDnsLookup: true } }, /not a name of this node/],
  [{ names: ['dns:a.example'], rules: { dnsNamePattern: 'a|b' } }, /does not match/],
  [{ names: ['dns:a', 'ip:192.0.2.1'], rules: { skipDnsLookup: true } }, /not in ipPrefixes/],
  [{ names: ['dns:a', 'ip:10.0.0.1'], rules: { skipDnsLookup: true } }, /API server/],
  [{ names: ['dns:a.unknown'] }, /does not resolve/],
  [{ names: ['dns:a.far'] }, /resolves to an address that is not in/],
  [{ names: ['dns:a', 'ip:10.0.0.6'] }, /not an address that its name resolves to/],
  [{ names: ['ip:10.0.0.6'] }, /not an address that its name resolves to/],
];

test('all else is denied, with the reason', async (t) => {
  for (const [given, reason] of DENIED) t.regex((await denialOf(given)) ?? 'approved', reason, JSON.stringify(given));
});
