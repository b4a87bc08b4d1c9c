import test from 'ava';
import { execa } from 'execa';
import { issue } from '../../src/pki/cluster-pki.ts';
import { generateKey } from '../../src/pki/keys.ts';

test("reading a certificate's identity before the first connection leaves TLS working", async (t) => {
  const subject = { commonName: 'a', organizations: ['one', 'two, + too'], usages: [] };
  const pem = await issue(subject, await generateKey('ECDSA-P256'), 60_000);
  const program = `
    const { identityOf } = await import('./src/certs/host-certificate.ts');
    const { organizations } = identityOf(new (await import('node:crypto')).X509Certificate(process.env.PEM));
    (await import('node:tls')).createSecureContext();
    console.log(JSON.stringify(organizations));`;
  const args = ['--import=tsx', '--input-type=module', '--eval', program];
  const { stdout } = await execa(process.execPath, args, { env: { PEM: pem } });
  t.deepEqual(JSON.parse(stdout), subject.organizations);
});
