// What stands around a node: a registry, another release of containerd, and a proxy.
import test from 'ava';
import { parse } from 'smol-toml';
import { CONTAINERD_CONFIGS } from '../runtime/containerd-configs.js';
import { freshWorker } from '../helpers/lab-worker.js';
import { removeHosts, runPod, serverLog, startHost, startProxy, startRegistry, untilReady } from '../helpers/lab.js';

let cp;
let joinArgs;

test.after.always(removeHosts);

const imagesOn = async (host) => (await host.sh('ctr -n k8s.io images list -q')).split('\n').filter(Boolean);
const pulledBy = ({ changes }) => changes.filter(({ action }) => action === 'pull').map(({ target }) => target);

test('init pulls its images from a registry', async (t) => {
  await removeHosts();
  cp = await startHost('cp', 10, { images: [] });
  await startRegistry(cp);
  t.deepEqual(await imagesOn(cp), []);
  const { json, stderr } = await cp.nodeboot('init');
  t.true(json.ok, stderr);
  joinArgs = (await cp.sh('nodeboot token create --print-join-command')).replace(/^nodeboot /, '');

  const wanted = (await cp.sh('nodeboot config images list')).split('\n');
  // The runtime pulls the pause image that its own config names.
  t.deepEqual(pulledBy(json).sort(), wanted.filter((image) => !image.includes('/pause:')).sort());
  t.regex(await serverLog('registry'), /10\.77\.0\.10 .*GET \/v2\/kube-apiserver\/blobs\/\S+ HTTP\/1.1" 200/);
  await untilReady(cp, cp);
});

test('config images pull takes another repository, and names an image that it lacks', async (t) => {
  const registry = await startRegistry();
  const args = `--image-repository ${registry}`;
  await cp.sh(`nodeboot config images pull ${args}`);
  t.deepEqual(
    (await imagesOn(cp)).filter((name) => name.startsWith(registry) && !name.includes('@')).sort(),
    (await cp.sh(`nodeboot config images list ${args}`)).split('\n').sort(),
  );
  const { exitCode, stderr } = await cp.attempt(`nodeboot config images pull ${args}/absent`);
  t.is(exitCode, 3);
  t.regex(stderr, /Cannot pull \S+\/absent\/\S+ .*not found/);
});

test('a join and a pod on containerd 2', async (t) => {
  const host = await freshWorker(cp, { containerd: 2 });
  const { json, stderr } = await host.nodeboot(joinArgs);
  const cgroupDriver = { value: 'systemd', source: 'containerd (CRI RuntimeConfig)' };
  t.like(json, { ok: true, facts: { cgroupDriver } }, stderr);
  t.regex((await untilReady(cp, host)).status.nodeInfo.containerRuntimeVersion, /^containerd:\/\/2\./);
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
  t.like((await host.nodeboot('reset --force')).json, { ok: true, warnings: [] });
  t.is(await host.sh('ctr -n k8s.io containers list -q'), '');
  await compareConfigs(t, host, 'io.containerd.cri.v1.runtime', 2.1);
});

test('a join to an IP address that only a proxy can reach', async (t) => {
  const proxy = await startProxy();
  const host = await freshWorker(cp, { images: ['pause'] });
  await host.sh(`ip route add prohibit ${cp.address}`);
  t.is((await host.attempt(`curl -sk https://${cp.address}:6443/livez`)).exitCode, 7);

  await host.write('/etc/systemd/system/kubelet.service.d/proxy.conf', `[Service]\nEnvironment=https_proxy=${proxy}\n`);
  const { exitCode, stderr } = await host.attempt(`https_proxy=${proxy} nodeboot ${joinArgs} --timeout 60s`);
  t.is(exitCode, 0, stderr);
  await untilReady(cp, host);
  t.regex(await serverLog('proxy'), /CONNECT 10\.77\.0\.10:6443/);
});

test("containerd 1.7's configs are read as it reads them", (t) =>
  compareConfigs(t, cp, 'io.containerd.grpc.v1.cri', 1.7));

/** Holds nodeboot, asked about a containerd that is down, to what the host's own `containerd config dump` shows. */
async function compareConfigs(t, host, plugin, release) {
  for (const { title, files } of CONTAINERD_CONFIGS.filter(({ drivers }) => release in drivers)) {
    await host.sh('rm -rf /etc/containerd');
    for (const [name, text] of Object.entries(files)) await host.write(`/etc/containerd/${name}`, text);
    const { runc } = parse(await host.sh('containerd config dump')).plugins[plugin].containerd.runtimes;
    const { json } = await host.nodeboot('check --cri-socket /run/down/containerd.sock');
    t.is(json.facts.cgroupDriver.value, runc.options.SystemdCgroup ? 'systemd' : 'cgroupfs', title);
  }
}
