// The local balancer together with user-data, the built-in network, an upgrade and the replacement of a machine.
import { rm } from 'node:fs/promises';
import test from 'ava';
import { execa } from 'execa';
import { startClient } from '../helpers/balancer-lab.js';
import { succeed } from '../helpers/control-plane-lab.js';
import { projectPath } from '../helpers/image.js';
import { LAB_NAME, labHost, removeHosts, untilReady } from '../helpers/lab.js';
import { readOn, serveOn } from '../helpers/network-lab.js';
import { NEW, OLD } from '../helpers/upgrade-lab.js';
import { untilHealthy, withKubectl, writeUserData } from '../helpers/user-data-lab.js';

const HOSTS = Object.entries({ cp1: 11, cp2: 12, cp3: 13, w1: 21 }).map(([name, octet]) => labHost(name, octet));
const [cp1, cp2, cp3, w1] = HOSTS;
let folder;

const boot = ({ name }, role) =>
  execa(projectPath('scripts/lab/machine'), ['up', name, `${folder}/out/${role}.yaml`], { env: { LAB_NAME } });

test.before(async () => (folder = await writeUserData([cp1, cp2, cp3].map(({ address }) => address).join(), OLD, NEW)));

test.afterEach.always(async (t) => {
  if (!t.passed) for (const host of HOSTS) t.log((await host.attempt('journalctl -u nodeboot -n 25 -o cat')).stdout);
});

test.after.always(async () => {
  if (process.env.LAB_KEEP) return;
  await removeHosts();
  if (folder) await rm(folder, { recursive: true });
});

test.serial('user-data alone gives a cluster that needs no load balancer', async (t) => {
  await boot(w1, 'worker');
  for (const host of [cp3, cp2]) await boot(host, 'control-plane');
  await boot(cp1, 'first');
  await withKubectl(cp1);
  for (const host of HOSTS) await untilHealthy(host);
  await serveOn(cp1, 'w1');
  t.is(await readOn(cp1, 'w1'), 'hello');
});

test.serial('its first control plane is replaced, and joins', async (t) => {
  const uidOn = (host) => host.kubectl('get namespace kube-system -o jsonpath={.metadata.uid}');
  const uid = await uidOn(cp2);
  await boot(cp1, 'first');
  await untilReady(cp2, cp1);
  for (const host of HOSTS) await untilHealthy(host);
  t.is(await uidOn(cp1), uid);
});

test.serial("it is upgraded while the worker's client goes on", async (t) => {
  await cp2.kubectl('delete pods --all --wait=false');
  const client = await startClient(w1, cp1);
  await succeed(cp2, `rollout ${NEW} --yes --force`);
  await client.untilAnswered();
  t.log(await client.stop());
  t.is(await cp1.kubectl('get nodes -o jsonpath={..kubeletVersion}'), Array(4).fill(`v${NEW}`).join(' '));
  for (const host of HOSTS) await untilHealthy(host);
});

test.serial('it is hardened, and its CA is rotated', async (t) => {
  t.false((await succeed(cp2, 'rollout --hardened --yes')).changed);
  const { certificateKeyFile } = await succeed(cp2, 'rotate ca --yes');
  t.is(await cp1.read(certificateKeyFile), await cp3.read(certificateKeyFile));
  for (const host of HOSTS) await untilHealthy(host);
  await serveOn(cp1, 'w1');
  t.is(await readOn(cp1, 'w1'), 'hello');
});
