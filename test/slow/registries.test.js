// Real containerd 1.7 and 2, against a registry with TLS that takes a login directly or for a token.
import { readFileSync } from 'node:fs';
import test from 'ava';
import { eventually, removeHosts, startHost, startMirror, startRegistry, untilReady } from '../helpers/lab.js';
import { registriesYaml, serverCertificate } from '../helpers/registries.js';

const ADDRESS = '10.77.0.10';
const [BASIC, TOKEN, OTHER] = [5443, 5444, 5445].map((port) => `${ADDRESS}:${port}`);
const LOGINS = {
  [BASIC]: { username: 'basic', password: 'pass "one" \\ ü:$x' },
  [TOKEN]: { username: 'token', password: 'pass-two-2222' },
  [OTHER]: { username: 'other', password: 'pass-three-3333' },
};
const loginOf = (host) => `${LOGINS[host].username}:${LOGINS[host].password}`;
const CONTAINERD = '/etc/containerd/config.toml';
const CONFIG = '/etc/nodeboot/config.d/10-registries.yaml';
const tls = await serverCertificate(ADDRESS);
const entry = (host, more) => ({ [host]: { ca: tls.ca, ...LOGINS[host], ...more } });

let cp, joinArgs;

const succeed = async (host, line) => {
  const { json } = await host.nodeboot(line);
  if (!json.ok) throw new Error(`${line}: ${JSON.stringify(json.error)}`);
  return json;
};
const listed = ({ changes }) => changes.map(({ action, target }) => `${action} ${target}`);
const pidOf = (host) => host.sh('systemctl show containerd -p MainPID --value');

/** containerd 1.7 has no config_path, as a distribution ships it, and 2 has the list that its pulls cannot use. */
async function startBareHost(name, octet, containerd) {
  const host = await startHost(name, octet, { containerd, images: [] });
  const list = `[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '/etc/containerd/certs.d:/etc/docker/certs.d'\n`;
  const text = (await host.read(CONTAINERD)).replaceAll(/^.*(config_path|\.registry]).*\n/gm, '');
  await host.write(CONTAINERD, containerd === 2 ? text + list : text);
  await host.sh('systemctl restart containerd');
  return host;
}

/** Resolves when a pod of this image has run on the node, which has had to pull it. */
async function runImage(node, image) {
  const name = `pull-${Date.now()}`;
  const containers = [{ name: 'main', image, imagePullPolicy: 'Always', command: ['sh', '-c', 'echo pulled'] }];
  const spec = { nodeName: node.name, hostNetwork: true, restartPolicy: 'Never', containers };
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec });
  await eventually('the default service account', () => cp.kubectl('apply -f -', { input }));
  await cp.kubectl(`wait pod/${name} --for=jsonpath={.status.phase}=Succeeded --timeout=90s`).catch(async () => {
    throw new Error(await cp.kubectl(`describe pod/${name}`));
  });
  return cp.kubectl(`logs ${name}`);
}

test.before(async () => {
  await removeHosts();
  cp = await startBareHost('cp', 10, 1);
  const fronts = Object.keys(LOGINS).map((host) => ({
    port: Number(host.split(':')[1]),
    login: loginOf(host),
    byToken: host === TOKEN,
  }));
  const settings = { address: ADDRESS, registry: await startRegistry(), ...tls, log: '/opt/front.log', fronts };
  await cp.write('/opt/front.json', JSON.stringify(settings));
  await cp.write('/opt/front.mjs', readFileSync(new URL('../helpers/registry-front.js', import.meta.url)));
  await cp.sh('systemd-run /usr/local/bin/node /opt/front.mjs /opt/front.json');
  await eventually('the registry', () => cp.sh(`curl -sk -o /dev/null -w %{http_code} https://${OTHER}/v2/`));
});
test.after.always(removeHosts);

test.serial("an init with a wrong password is undone, with containerd's config", async (t) => {
  const before = await cp.read(CONTAINERD);
  const registries = { 'registry.k8s.io': { mirrors: [`https://${BASIC}`] }, ...entry(BASIC, { password: 'wrong' }) };
  await cp.write(CONFIG, registriesYaml(registries), 0o600);
  const { json } = await cp.nodeboot('init');
  t.regex(json.error.message, /Cannot pull registry\.k8s\.io/);
  t.is(await cp.read(CONTAINERD), before);
  t.is(await cp.sh('ls /etc/containerd; systemctl is-active containerd'), 'config.toml\nactive');
  await cp.sh(': >/opt/front.log');
});

test.serial(
  'containerd 1.7 gets a config_path, and an init pulls through a mirror that takes only tokens',
  async (t) => {
    await cp.write(CONFIG, registriesYaml({ 'registry.k8s.io': { mirrors: [`https://${TOKEN}`] }, ...entry(TOKEN) }));
    const result = await succeed(cp, 'init');
    t.true(listed(result).includes('restart containerd'));
    t.regex(result.warnings.join('\n'), /A server that takes only tokens needs containerd 2\.1/);
    await untilReady(cp, cp);
    t.like(await succeed(cp, 'init'), { changed: false });
    joinArgs = (await cp.sh('nodeboot token create --print-join-command')).replace(/^\w+ join /, '').trim();
  },
);

for (const version of [1, 2]) {
  test.serial(`containerd ${version}: pods pull through mirrors and with logins, until the entries go`, async (t) => {
    const host = await startBareHost(`w${version}`, 10 + version, version);
    const registries = {
      '*': { mirrors: [`https://${BASIC}/cache`] },
      ...entry(BASIC),
      ...entry(TOKEN, { mirrors: [], password: undefined, passwordFile: '/root/password' }),
      // One of its mirrors is down, and the other asks for a login and lacks the image.
      ...entry(OTHER, { mirrors: [`https://localhost:1`, `https://${TOKEN}/absent`] }),
      'by-token.invalid': { mirrors: [`https://${TOKEN}`] },
    };
    await host.write(CONFIG, registriesYaml(registries), 0o600);
    await host.write('/root/password', `${LOGINS[TOKEN].password}\n`, 0o600);
    const dry = await host.attempt(`nodeboot join ${joinArgs} --dry-run`);
    t.regex(dry.stdout, /^\+config_path = "\/etc\/containerd\/certs\.d"/m);
    t.true(listed(await succeed(host, `join ${joinArgs}`)).includes('restart containerd'));
    await untilReady(cp, host);
    const pid = await pidOf(host);

    const sources = ['lab.invalid', BASIC, TOKEN, OTHER, ...(version === 2 ? ['by-token.invalid'] : [])];
    for (const source of sources) t.is(await runImage(host, `${source}/busybox:1`), 'pulled', source);
    const sent = new Set((await cp.read('/opt/front.log')).trim().split('\n'));
    t.deepEqual(
      [...sent].sort(),
      Object.keys(LOGINS).map((server) => `${server.split(':')[1]} ${loginOf(server)}`),
    );

    await host.sh('rm /root/password');
    t.like(await succeed(host, `join ${joinArgs}`), { changed: false });
    t.like(await succeed(host, 'upgrade node'), { changed: false });
    const { probes } = (await host.nodeboot('status')).json;
    t.like(
      probes.find(({ name }) => name === 'drift'),
      { outcome: 'pass' },
    );
    await host.sh('nodeboot support-bundle /root/bundle.tar.gz');
    const bundle = await host.sh('tar -xzOf /root/bundle.tar.gz');
    const open = await host.sh('find /etc /var/lib/kubelet/*.* -xdev -type f -perm -o=r -mmin -60 -exec cat {} +');
    const shown = [dry.stdout, dry.stderr, bundle, open, await host.read('/var/lib/nodeboot/state.json')].join('\n');
    for (const server of Object.keys(LOGINS))
      for (const secret of [LOGINS[server].password, Buffer.from(loginOf(server)).toString('base64')])
        t.false(shown.includes(secret), secret);

    // With its entry gone, a registry has the mirrors of "*" again.
    delete registries['by-token.invalid'];
    await host.write(CONFIG, registriesYaml(registries));
    await succeed(host, `join ${joinArgs}`);
    t.is(await runImage(host, 'by-token.invalid/busybox:1'), 'pulled');
    t.is(await pidOf(host), pid);
    await succeed(host, 'rollback --yes');
    t.regex(await host.sh('cat /etc/containerd/certs.d/by-token.invalid/hosts.toml'), /5444/);

    await succeed(host, 'reset --force');
    t.is(await host.sh('find /etc/containerd /var/lib/kubelet ! -type d'), CONTAINERD);
    await host.remove();
  });
}

test.serial(
  'a containerd that the join installs needs no second start, and pulls its pause image by token',
  async (t) => {
    const host = await startHost('w3', 13, { stock: true });
    await host.write(CONFIG, registriesYaml({ '*': { mirrors: [`https://${TOKEN}`] }, ...entry(TOKEN) }), 0o600);
    const line = `join ${joinArgs} --install --mirror ${await startMirror('1.34.3')}`;
    const ofContainerd = (result) => listed(result).filter((change) => /( containerd|config\.toml)$/.test(change));
    const expected = [`write ${CONTAINERD}`, 'start containerd'];
    t.deepEqual(ofContainerd(await succeed(host, `${line} --dry-run`)), expected);
    t.deepEqual(ofContainerd(await succeed(host, line)), expected);
    t.is(await runImage(host, 'lab.invalid/busybox:1'), 'pulled');
  },
);
