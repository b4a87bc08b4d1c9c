import test from 'ava';
import { LOCAL } from '../helpers/balancer-lab.js';
import { BALANCER, argsOf, startBalancer, succeed } from '../helpers/control-plane-lab.js';
import { daemonCluster } from '../helpers/hardened-lab.js';
import { eventually, labHost, removeHosts, startHost } from '../helpers/lab.js';
import { switchToOpenRc } from '../helpers/openrc-lab.js';

test.afterEach.always(removeHosts);

const serverIn = async (host, name) => /server: (\S+)/.exec(await host.read(`/etc/kubernetes/${name}.conf`))[1];

test.serial(
  'a rollout takes a cluster from its load balancer to the local one, and an undo takes it back',
  async (t) => {
    const { cp1, cp2, cp3, w1, hosts } = await daemonCluster();
    const untilHealthy = async () => {
      await cp1.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout=180s');
      for (const host of hosts) await eventually(`${host.name} to be healthy`, () => succeed(host, 'status'));
    };
    await eventually('the daemons', () => succeed(cp1, 'status --cluster'), 240_000);

    await succeed(cp1, 'rollout --local-balancer --yes');
    await untilHealthy();
    for (const host of hosts) t.is(await serverIn(host, 'kubelet'), LOCAL);
    t.is(await serverIn(cp2, 'admin'), LOCAL);
    t.false((await succeed(cp1, 'rollout --local-balancer --yes')).changed);
    t.is(await cp2.kubectl(`--server https://${BALANCER} get --raw /readyz`), 'ok', 'administrators keep their way in');
    await startBalancer(labHost('nothing', 99));
    t.regex(await w1.sh('ss -Htnp dst 127.0.0.1:7643'), /"kube-proxy"/);
    await untilHealthy();

    await startBalancer(cp1, cp2, cp3);
    await succeed(cp1, 'rollout undo --yes');
    await untilHealthy();
    t.is(await serverIn(w1, 'kubelet'), `https://${BALANCER}`);
    t.is(await serverIn(cp2, 'admin'), `https://${BALANCER}`);
    for (const host of hosts) t.is((await host.attempt('pgrep -f "nodeboot [b]alancer"')).exitCode, 1);
  },
);

test.serial('under OpenRC the balancer starts with the kubelet, and comes back when it is killed', async (t) => {
  const [cp, w1] = [await startHost('cp', 10), await startHost('w1', 20)];
  const made = await succeed(cp, 'init --local-balancer');
  await switchToOpenRc(w1);
  await succeed(w1, `join ${argsOf(made.joinCommand)}`);
  await w1.sh('rc-service kubelet stop && rc-service nodeboot-balancer stop && rc-service kubelet start');
  await w1.sh('pkill -KILL -f "^[^ ]*node .*nodeboot [b]alancer"');
  await eventually('the balancer', () => w1.sh(`kubectl --kubeconfig /etc/kubernetes/kubelet.conf get --raw /readyz`));
  t.false((await succeed(w1, `join ${argsOf(made.joinCommand)}`)).changed);
  await succeed(w1, 'reset --force');
  t.is((await w1.attempt('pgrep -f "nodeboot [b]alancer"')).exitCode, 1);
});
