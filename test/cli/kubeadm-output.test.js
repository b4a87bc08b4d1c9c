// What nodeboot prints in kubeadm's place. The lab compares it with the real program's.
import test from 'ava';
import { parse, parseAllDocuments } from 'yaml';
import { parseTemplate } from '../../src/cli/kubeadm/jsonpath.ts';
import { outputOf } from '../helpers/commands.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { CERTIFICATE_KEY, ENDPOINT, fakeCluster, fakeWorld } from '../helpers/fake-control-plane.js';

const apiVersion = 'output.kubeadm.k8s.io/v1alpha3';

test.serial("version is the kubelet's through the link, and nodeboot's own otherwise", async (t) => {
  const host = await fakeWorld(t).machine('w1', { kubeletVersion: '1.33.4' });
  t.is(await outputOf(host, 'kubeadm version -o short'), 'v1.33.4\n');
  t.regex(await outputOf(host, 'kubeadm version'), /^kubeadm version: &version\.Info\{Major:"1", Minor:"33", /);
  for (const format of ['json', 'yaml']) {
    t.like(parse(await outputOf(host, `kubeadm version -o ${format}`)), { clientVersion: { gitVersion: 'v1.33.4' } });
  }
  const { version } = JSON.parse(await outputOf(host, 'nodeboot version -o json'));
  t.is(await outputOf(host, 'nodeboot version -o short'), `v${version}\n`);
});

test.serial('init ends with the join commands, broken where scripts expect it', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  const secrets = `--token ${TOKEN} --upload-certs --certificate-key ${CERTIFICATE_KEY}`;
  const lines = (await outputOf(cp1, `kubeadm init --control-plane-endpoint ${ENDPOINT} ${secrets}`))
    .trimEnd()
    .split('\n');
  t.is(lines.at(-2), `kubeadm join ${ENDPOINT} --token ${TOKEN} \\`);
  t.regex(lines.at(-1), /^\t--discovery-token-ca-cert-hash sha256:\w{64}$/);
  t.true(lines.includes(`\t--control-plane --certificate-key ${CERTIFICATE_KEY}`));
  t.true(lines.includes('Your Kubernetes control-plane has initialized successfully!'));

  const phase = `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`;
  t.is(await outputOf(cp1, `nodeboot ${phase}`), `${CERTIFICATE_KEY}\n`);
  t.is((await outputOf(cp1, `kubeadm ${phase}`)).replaceAll(/^.*upload-certs.*\n/gm, ''), `${CERTIFICATE_KEY}\n`);
});

test.serial("-o json is kubeadm's through the link alone, and its other formats are under either name", async (t) => {
  const { cp1 } = await fakeCluster(t);
  const kinds = {
    'token list': { kind: 'BootstrapToken', token: TOKEN, usages: ['authentication', 'signing'] },
    'config images list': { kind: 'Images' },
    'certs check-expiration': { kind: 'CertificateExpirationInfo' },
  };
  for (const [command, fields] of Object.entries(kinds)) {
    const objects = parseAllDocuments(await outputOf(cp1, `nodeboot ${command} -o yaml`)).map((item) => item.toJS());
    t.like(
      objects.find(({ token }) => token === fields.token),
      { apiVersion, ...fields },
    );
    t.true((await outputOf(cp1, `kubeadm ${command} -o json`)).startsWith(`{\n    "kind": "${fields.kind}",\n`));
    t.like(JSON.parse(await outputOf(cp1, `nodeboot ${command} -o json`)), { schemaVersion: 1, kind: undefined });
  }

  const check = 'kubeadm --kubeconfig /etc/kubernetes/admin.conf certs check-expiration -o jsonpath=';
  t.is(await outputOf(cp1, `${check}{.certificates[?(@.residualTime<86400.0)]}`), '');
  t.is(await outputOf(cp1, `${check}{.certificateAuthorities[*].name}`), 'ca etcd-ca front-proxy-ca');
  cp1.remove('/etc/kubernetes/super-admin.conf');
  t.is(await outputOf(cp1, `${check}{.certificates[?(@.missing==true)].name}`), 'super-admin.conf');
  t.like(await cp1.cli(`${check}{.certificates[`), { exitCode: 2, stdout: '' });
});

const OBJECT = {
  kind: 'List',
  items: [
    { name: 'a', days: 1 },
    { name: 'b', days: 20 },
  ],
};
const render = (template, allowsMissing = true) =>
  parseTemplate(template, { allowsMissing, format: (values) => values.join(' ') })(OBJECT);

for (const [template, expected] of [
  ['{.kind}', 'List'],
  ['kind={$.kind};', 'kind=List;'],
  ['{.items[*].name}', 'a b'],
  ['{.items[-1:].name}', 'b'],
  ['{..days}', '1 20'],
  ['{.items[?(@.name=="b")].days}', '20'],
  ['{.items[?(@.days<5.0)].name}', 'a'],
  ['{range .items[*]}{.name}{"\\t"}{.days}{"}\\n"}{end}.', 'a\t1}\nb\t20}\n.'],
  ['{.absent}', ''],
]) {
  test.serial(`the template ${template}`, (t) => t.is(render(template), expected));
}

test.serial('a bad template is refused with its cause', (t) => {
  t.throws(() => render('{.kind'), { code: 'USAGE', message: /brace is not closed/ });
  t.throws(() => render('{end}'), { message: /has no \{range\}/ });
  t.throws(() => render('{.items[?(@.days<)]}'), { message: /is not a JSONPath/ });
  t.throws(() => render('{.absent}', false), { message: /is not found/ });
});
