import test from 'ava';
import { parseConfig, rollback, upgradeApply } from '../../../src/index.ts';
import { outputOf } from '../../helpers/commands.js';
import { argList, configText } from '../../helpers/config-text.js';
import { killWhen } from '../../helpers/disturb.js';
import { JOINABLE } from '../../helpers/fake-control-plane.js';
import {
  API_SERVER,
  APPLY,
  COREDNS,
  NEW,
  OLD,
  asKubeadms,
  assertRefused,
  clusterVersions,
  configMap,
  containerOf,
  editSettings,
  oldCluster,
  settingsIn,
  succeed,
  tagsOf,
} from '../../helpers/fake-upgrade.js';

const BACK = [NEW[0], ...OLD.slice(1)];
const withFlags = (cp1, args) =>
  cp1.init(JOINABLE, { ClusterConfiguration: { apiServer: { extraArgs: argList(args) } } });
const flagOf = (cp1, name) => cp1.pods.running('kube-apiserver').flag(name);

test.serial('an upgrade goes back, apart from etcd and all that has been written since', async (t) => {
  const { cp1 } = await oldCluster(t);
  const [api, text] = [await cp1.api(), cp1.read(API_SERVER)];
  await succeed(cp1, APPLY);
  api.put(configMap('later'), { metadata: { name: 'later' } });
  containerOf(api, COREDNS).resources.limits.memory = '1Gi';
  await editSettings(cp1, { certificateValidityPeriod: '100h' });

  t.regex(await outputOf(cp1, 'nodeboot rollback --list'), /^2 +v1\.33\.4 +kept +\S+ +upgrade apply/m);
  t.notRegex((await succeed(cp1, 'rollback --dry-run')).diff, /PRIVATE KEY|client-key-data/);
  t.deepEqual(tagsOf(cp1), NEW);
  await succeed(cp1, 'rollback --yes');
  t.deepEqual([tagsOf(cp1), cp1.read(API_SERVER)], [BACK, text]);
  t.deepEqual(clusterVersions(await cp1.api()), ['v1.33.4', 'v1.33.4', 'v1.12.0']);
  t.truthy((await cp1.api()).get(configMap('later')));
  t.is(containerOf(api, COREDNS).resources.limits.memory, '1Gi');
  t.is(settingsIn(api).certificateValidityPeriod, '100h');
  t.deepEqual((await cp1.status()).problems, []);

  t.false((await succeed(cp1, 'rollback --yes')).changed);
  await succeed(cp1, APPLY);
  t.deepEqual(tagsOf(cp1), NEW);
});

test.serial("an upgrade of kubeadm's node that was killed between its stages is one generation", async (t) => {
  const { cp1 } = await oldCluster(t);
  asKubeadms(cp1);
  await killWhen(
    cp1,
    (change) => change.includes('PATCH /apis/apps'),
    () => cp1.cli(`nodeboot ${APPLY}`),
  );
  await succeed(cp1, APPLY);
  t.is((await succeed(cp1, 'rollback -y')).generations.length, 1);
  t.deepEqual([tagsOf(cp1), clusterVersions(await cp1.api())], [BACK, ['v1.33.4', 'v1.33.4', 'v1.12.0']]);
  t.is(await cp1.disk.stat('/var/lib/nodeboot/state.json'), undefined);
  await succeed(cp1, APPLY);
});

test.serial('a second rollback changes nothing, and --to goes further', async (t) => {
  const { cp1 } = await oldCluster(t);
  await assertRefused(t, cp1, 'rollback -y', /Before 'init' .* was not the node that it is/);
  for (const v of ['1', '2', '3']) await withFlags(cp1, { v });
  await succeed(cp1, 'rollback -y');
  t.regex(
    await outputOf(cp1, 'nodeboot rollback -y'),
    /nothing changed\. To go further back: nodeboot rollback --to 3/,
  );
  t.is(flagOf(cp1, 'v'), '2');
  await assertRefused(t, cp1, 'rollback -y --to 9', /There is no generation 9/);
  await succeed(cp1, 'rollback -y --to 2');
  t.deepEqual(
    [flagOf(cp1, 'v'), settingsIn(await cp1.api()).apiServer, (await cp1.status()).problems],
    [undefined, {}, []],
  );
});

test.serial('a change in the cluster alone goes back, and can be made again', async (t) => {
  const { cp1 } = await oldCluster(t);
  const change = () => cp1.init(JOINABLE, { KubeProxyConfiguration: { mode: 'nftables' } });
  const mode = async () => settingsIn(await cp1.api(), 'kube-proxy').mode;
  await change();
  await succeed(cp1, 'rollback -y');
  t.is(await mode(), '');
  await change();
  t.is(await mode(), 'nftables');
});

test.serial("a worker's change goes back, and the daemon does not make it again", async (t) => {
  const { w1 } = await oldCluster(t, { names: ['w1'] });
  const path = '/var/lib/kubelet/config.yaml';
  const before = w1.read(path);
  w1.write({ '/etc/nodeboot/config.yaml': configText({ Kubelet: { maxPods: 33 } }) });
  await w1.daemonPass();
  const { pid } = w1.kubelet;
  t.regex((await succeed(w1, 'rollback -y')).warnings.join(), /still ask for that change/);
  t.not(w1.kubelet.pid, pid);
  await w1.daemonPass().catch((error) => t.is(error.code, 'CONFIG_REJECTED'));
  t.is(w1.read(path), before);
});

test.serial('an edit since the change stops a rollback, or is replaced on request and kept', async (t) => {
  const { cp1, world } = await oldCluster(t);
  await withFlags(cp1, { v: '1' });
  cp1.edit(API_SERVER, '--v=1', '--v=7');
  await world.settle();
  await assertRefused(t, cp1, 'rollback -y --ignore-preflight-errors all', /kube-apiserver\.yaml has changed since/);
  await succeed(cp1, 'rollback -y --overwrite-edits');
  t.regex(cp1.read(`/var/lib/nodeboot/replaced${API_SERVER}`), /--v=7/);
});

test.serial('it stops where the earlier API server could not read what is stored', async (t) => {
  const { cp1 } = await oldCluster(t, { version: '1.31.4', files: { '/etc/kubernetes/pki/keys.yaml': 'keys' } });
  for (const version of ['1.32.3', '1.33.4']) await succeed(cp1, `upgrade apply ${version} -y`);
  await succeed(cp1, 'rollback -y');
  await assertRefused(t, cp1, 'rollback -y --to 2', /v1\.33\.4 has stored objects that no API server before 1\.32/);
  await withFlags(cp1, { 'encryption-provider-config': '/etc/kubernetes/pki/keys.yaml' });
  await assertRefused(t, cp1, 'rollback -y', /could not read what is encrypted/);
});

test.serial('it stops while a kubelet is newer than the earlier version', async (t) => {
  const { cp1, w1, world } = await oldCluster(t, { names: ['w1'] });
  await succeed(cp1, APPLY);
  w1.kubeletVersion = '1.34.3';
  await succeed(w1, 'upgrade node');
  await world.settle();
  await assertRefused(t, cp1, 'rollback -y', /These kubelets are newer than v1\.33\.4: w1 \(v1\.34\.3\)/);
});

test.serial('it brings back a control plane whose new API server has since stopped starting', async (t) => {
  const { cp1, world } = await oldCluster(t);
  await succeed(cp1, APPLY);
  cp1.podError = (name) => name === 'kube-apiserver' && cp1.read(API_SERVER).includes('v1.34.3') && 'Error: no';
  cp1.pods.running('kube-apiserver').exit(1, 'Error: no');
  await world.settle();
  await succeed(cp1, 'rollback -y');
  t.deepEqual([tagsOf(cp1), clusterVersions(await cp1.api())], [BACK, ['v1.33.4', 'v1.33.4', 'v1.12.0']]);
});

test.serial('an upgrade and a rollback each ask first', async (t) => {
  const { cp1 } = await oldCluster(t);
  const config = parseConfig('upgrade', configText({ Upgrade: { apply: { kubernetesVersion: '1.34.3' } } }));
  const questions = [];
  const answering = (answer) => ({ confirm: async (question) => (questions.push(question), answer) });
  for (const command of [upgradeApply, rollback]) {
    const before = cp1.snapshot();
    await t.throwsAsync(command(config, cp1.context(), answering(false)), { message: /was not confirmed/ });
    t.deepEqual(cp1.snapshot(), before);
    t.true((await command(config, cp1.context(), answering(true))).changed);
  }
  t.regex(questions.join('\n'), /from v1\.33\.4 to v1\.34\.3[^]*back to before 'upgrade apply'/);
});

test.serial('a warning that came before the question is not printed again', async (t) => {
  const { cp1 } = await oldCluster(t, { names: ['cp2'] });
  cp1.missingImages = [];
  const config = parseConfig('upgrade', configText({ Upgrade: { apply: { kubernetesVersion: '1.34.3' } } }));
  const printed = [];
  const context = cp1.context({ reporter: { step() {}, debug() {}, warn: (text) => printed.push(text) } });
  const { warnings } = await upgradeApply(config, context, { confirm: async () => true });
  t.regex(warnings.join(), /etcd goes to 3\.5\.33-0/);
  t.deepEqual(printed, warnings);
});

test.serial('it does not go back to a certificate that has expired', async (t) => {
  const { cp1, world } = await oldCluster(t, {
    documents: { ClusterConfiguration: { certificateValidityPeriod: '3m' } },
  });
  await editSettings(cp1, { certificateValidityPeriod: '1h' });
  await cp1.renew();
  for (let round = 0; round < 12; round++) await world.settle();
  t.regex((await assertRefused(t, cp1, 'rollback -y', /only renewals and repairs/)).error.hint, /--to 2/);
  const { error } = await assertRefused(t, cp1, 'rollback -y --to 2', /The earlier \S+apiserver\.crt has expired/);
  for (const name of ['admin.conf', 'kubelet-client-current.pem']) t.true(error.message.includes(name), name);
});

test.serial('it does not take away an endpoint that nodes may use', async (t) => {
  const { cp1 } = await oldCluster(t, { options: { '--control-plane-endpoint': undefined } });
  await cp1.init(JOINABLE);
  await assertRefused(t, cp1, 'rollback -y', /did not have the endpoint api\.example:6443/);
  await succeed(cp1, 'rollback -y --ignore-preflight-errors Endpoint');
  t.regex(cp1.read('/etc/kubernetes/admin.conf'), /server: https:\/\/10\.0\.0\.11:6443/);
});
