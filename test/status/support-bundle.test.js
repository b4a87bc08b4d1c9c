import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import test from 'ava';
import { TOKEN } from '../helpers/fake-cluster.js';
import { CERTIFICATE_KEY } from '../helpers/fake-control-plane.js';
import { ENCRYPTION, backedUp } from '../helpers/fake-recovery.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const BUNDLE = '/srv/node.tar.gz';
const unpack = ({ root }, ...names) => execFileSync('tar', ['-xzOf', root + BUNDLE, ...names], { encoding: 'utf8' });

test.serial('no planted token, key or password is in a bundle, which is useful with the API server down', async (t) => {
  const { world, cp1 } = await backedUp(t);
  const base64 = (text) => Buffer.from(text).toString('base64');
  const [key, aesKey] = [cp1.read('/etc/kubernetes/pki/ca.key'), randomBytes(32).toString('base64')];
  const keyData = /client-key-data: (.*)/.exec(cp1.read('/etc/kubernetes/admin.conf'))[1];
  const jwt = ['{"alg":"RS256"}', '{"sub":"system:serviceaccount"}', 'signature']
    .map((part) => base64(part).replaceAll('=', ''))
    .join('.');
  const log = [
    `join --token ${TOKEN} --certificate-key ${CERTIFICATE_KEY}`,
    `a lone ${CERTIFICATE_KEY} and ${TOKEN.slice(7)}`,
    `read ${JSON.stringify(key)}`,
    ...key.trim().split('\n'),
    `dial http://ops:p%40ss/w0rd@proxy:3128 failed, and so did p@ss/w0rd`,
    `Authorization: Bearer ${jwt} and ${jwt}`,
    `cannot use ${aesKey} or ${keyData}`,
    String.raw`err="{\"password\":\"in a log\"}"`,
    'the last line stays',
  ];
  cp1.edit(
    '/etc/kubernetes/manifests/kube-scheduler.yaml',
    '    image:',
    '    env:\n    - name: DB_PASSWORD\n      value: from-a-pod\n    image:',
  );
  cp1.write({
    [ENCRYPTION]: `keys:\n- name: first\n  secret: ${aesKey}\n`,
    '/etc/nodeboot/config.yaml': `discovery: {bootstrapToken: {token: "${TOKEN}"}}\r\ncertificateKey: ${CERTIFICATE_KEY}\r\nmirror: https://me:mirr0r-pw@files.example\r\n`,
    '/etc/default/nodeboot':
      'https_proxy=http://ops:p%40ss/w0rd@proxy:3128\nHTTP_PROXY="ops:no-scheme-pw@proxy:3128"\n',
    '/etc/systemd/system/kubelet.service.d/20-proxy.conf':
      '[Service]\nEnvironment="HTTPS_PROXY=http://u:dr0p-in-pw@proxy" "AWS_SECRET_ACCESS_KEY=aws/s3cret+key"\n',
    '/etc/containerd/config.toml': `[configs."r.example".auth]\n  password = 'two word pw'\n  auth = "${base64('user:registry-pw')}"\n`,
    '/etc/cni/net.d/calico-kubeconfig': 'an unlisted file',
    '/var/log/pods/kube-system_etcd-cp1_1/etcd/0.log': log
      .map((line) => `2026-01-01T00:00:00Z stderr F ${line}\n`)
      .join(''),
  });
  cp1.outputs.journalctl = log.map((line) => `2026-01-01T00:00:00 cp1 kubelet[1]: ${line}\n`).join('');
  cp1.podError = (name) => name === 'kube-apiserver' && 'Error: unknown flag: --oops';
  cp1.pods.running('kube-apiserver').exit(1);
  await world.settle();

  const { items, missing } = await succeed(cp1, `support-bundle ${BUNDLE}`);
  const text = unpack(cp1);
  const planted = [
    TOKEN.slice(7),
    CERTIFICATE_KEY,
    key.split('\n')[1],
    keyData.slice(40, 90),
    aesKey,
    jwt.split('.')[1],
    'w0rd',
    'in a log',
  ];
  const ofConfigs = [
    'from-a-pod',
    'mirr0r-pw',
    'no-scheme-pw',
    'dr0p-in-pw',
    's3cret',
    'word pw',
    base64('user:registry-pw'),
    'an unlisted file',
  ];
  t.deepEqual(
    [...planted, ...ofConfigs].filter((secret) => text.includes(secret)),
    [],
  );
  t.deepEqual(
    items.filter((name) => /pki|\.key$|kubernetes\/[\w-]+\.conf|encryption/.test(name)),
    [],
  );

  t.is(statSync(cp1.root + BUNDLE).mode & 0o777, 0o600);
  t.regex(missing['cluster/node.json'], /connection was refused/);
  t.regex(JSON.parse(unpack(cp1, 'nodeboot-support/status.json')).problems[0], /kube-apiserver exited .* --oops/);
  for (const name of ['etcd', 'kubelet'])
    t.regex(unpack(cp1, `nodeboot-support/logs/${name}.log`), /@proxy:3128[^]*the last line stays/);
  t.true(text.includes('--tls-private-key-file=/etc/kubernetes/pki/apiserver.key'));
});

test.serial('a bundle replaces only a bundle, and can be had of a node whose records are damaged', async (t) => {
  const { cp1 } = await backedUp(t);
  cp1.write({
    '/var/lib/nodeboot/state.json': '{',
    '/var/log/pods/kube-system_etcd-cp1_1/etcd/0.log': `${'line\n'.repeat(400_000)}end\n`,
  });
  t.true((await succeed(cp1, `support-bundle ${BUNDLE} --dry-run`)).items.includes('logs/etcd.log'));
  t.false(BUNDLE in cp1.tree());
  for (const round of [1, 2])
    t.regex((await succeed(cp1, `support-bundle ${BUNDLE}`)).missing['status.json'], /is damaged/, `run ${round}`);
  t.like(await resultOf(cp1, 'support-bundle /srv/cluster.tar'), { exitCode: 3 });
  const size = execFileSync('sh', ['-c', `tar -xzOf ${cp1.root + BUNDLE} nodeboot-support/logs/etcd.log | wc -c`]);
  t.true(Number(size) <= 2 ** 20 && Number(size) > 2 ** 20 - 5);
});
