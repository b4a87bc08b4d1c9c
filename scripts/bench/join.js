// A worker's join, until a watch on the API server sees it Ready.
import { setTimeout as delay } from 'node:timers/promises';
import { configText } from '../../test/helpers/config-text.js';
import { benchHost, timed, withCluster } from './measure.js';

const commandsOf = ({ joinArgs }) => ({ own: `nodeboot join ${joinArgs} -o json`, peer: `kubeadm join ${joinArgs}` });

/** Makes a tool of `work`, which is given a fresh host and the round. The tool's time ends when that host is Ready. */
const onWorker = (cp, nodes) => (work, options) => async (round) => {
  const host = await benchHost(`w${Date.now()}`, 11, options);
  const { start, ...run } = await work(host, () => nodes.nextReady(host.name), round);
  const ms = (await run.ready) - start;
  await host.remove();
  await cp.kubectl(`delete node ${host.name}`);
  return { ...run, ms };
};

const untilReady = (command) => async (host, nextReady) => ({ ready: nextReady(), ...(await timed(host, command)) });

export const joinScenario = (race) =>
  withCluster(async (cp, nodes) => {
    const tool = onWorker(cp, nodes);
    const commands = commandsOf(cp);
    const peer = tool(untilReady(commands.peer));
    // Every file is in place, and the Node is new.
    const bound = tool(async (host, nextReady) => {
      await host.sh(`${commands.own} && sleep 2 && systemctl stop kubelet`);
      await cp.kubectl(`delete node ${host.name}`);
      await delay(1000);
      return untilReady('systemctl start kubelet')(host, nextReady);
    });
    const against = 'kubeadm';
    await race('`join`, to Ready', { own: tool(untilReady(commands.own)), peer, bound }, { against, target: 0.8 });

    const [apiServerEndpoint, , token, , pin] = cp.joinArgs.split(/\s+/);
    const discovery = { bootstrapToken: { apiServerEndpoint, token, caCertHashes: [pin] } };
    const deliver = async (host, nextReady) => {
      await host.write('/root/join.yaml', configText({ Join: { discovery } }), 0o600);
      const run = await untilReady('install -D -m 600 /root/join.yaml /etc/nodeboot/config.d/join.yaml')(
        host,
        nextReady,
      );
      return { ...run, peakMib: undefined };
    };
    await race(
      'A baked host, from its config to Ready',
      { own: tool(deliver, { bake: true }), peer },
      { against, target: 0.7 },
    );

    const host = await benchHost('w1', 11);
    await race(
      '`check`',
      {
        own: () => timed(host, 'nodeboot check -o json'),
        peer: () => timed(host, `kubeadm join phase preflight ${cp.joinArgs}`),
      },
      { against: '`kubeadm join phase preflight`' },
    );
    await host.sh(`${commands.own} && sleep 3`);
    await race('`join` again', { own: () => timed(host, commands.own) });
  });

const RULE = 'OUTPUT -p tcp --dport 6443 -j REJECT --reject-with tcp-reset';

export const outageScenario = (race) =>
  withCluster(async (cp, nodes) => {
    const through = (command) =>
      onWorker(
        cp,
        nodes,
      )(async (host, nextReady, round) => {
        await host.sh(`iptables -I ${RULE}`);
        const ready = nextReady();
        const running = timed(host, command);
        // The golden ratio spreads any number of outages evenly across kubeadm's pause of 5 s.
        await delay(5300 + 5000 * ((0.5 + 0.618 * round) % 1));
        const { end } = await timed(host, `iptables -D ${RULE}`);
        return { ...(await running), start: end, ready };
      });
    const { own, peer } = commandsOf(cp);
    await race(
      "`join`, from the API server's return",
      { own: through(own), peer: through(peer) },
      { against: 'kubeadm' },
    );
  });
