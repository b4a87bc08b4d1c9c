// Each scenario takes the number of rounds, and gives its samples to `record(series, value, timings)`.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { configText } from '../../test/helpers/config-text.js';
import { eventually } from '../../test/helpers/lab.js';
import { controlPlaneScenario } from './control-plane.js';
import { EXECUTABLE, benchHost, inTurn, timed, withCluster } from './measure.js';
import { restartScenario, upgradeScenario } from './restarts.js';
import { stockScenario } from './stock.js';
import { execaSync } from '../run.js';

const joinCommand = (tool, cp) =>
  tool === 'kubeadm' ? `kubeadm join ${cp.joinArgs}` : `nodeboot join ${cp.joinArgs} -o json`;

const joinScenario = (rounds, record) =>
  withCluster(async (cp, nodes) => {
    for (let round = 0; round < rounds; round++) {
      for (const tool of inTurn(['kubeadm', 'fresh', 'baked'], round)) {
        const host = await benchHost(`${tool}${round}`, 11, { bake: tool === 'baked' });
        const ready = nodes.nextReady(host.name);
        const run = await (tool === 'baked' ? deliverConfig(host, cp) : timed(host, joinCommand(tool, cp)));
        record(tool, (await ready) - run.start, tool === 'baked' ? await timingsOfDaemon(host) : run.timings);
        if (tool === 'kubeadm') record('kubeadmMemory', run.peakMib);
        if (tool === 'fresh') {
          record('memory', run.peakMib);
          await afterJoin(cp, nodes, host, record);
        }
        await host.remove();
        await cp.kubectl(`delete node ${host.name}`);
      }
    }
  });

/** Copies a config to where the daemon waits for one. */
async function deliverConfig(host, { joinArgs }) {
  const [apiServerEndpoint, , token, , pin] = joinArgs.split(/\s+/);
  const discovery = { bootstrapToken: { apiServerEndpoint, token, caCertHashes: [pin] } };
  await host.write('/root/join.yaml', configText({ Join: { discovery } }), 0o600);
  return timed(host, 'install -D -m 600 /root/join.yaml /etc/nodeboot/config.d/join.yaml');
}

const timingsOfDaemon = (host) =>
  eventually('the result', async () => JSON.parse(await host.read('/run/nodeboot/result.json')).timings);

async function afterJoin(cp, nodes, host, record) {
  await delay(2000);
  const again = await timed(host, joinCommand('nodeboot', cp));
  record('rerun', again.end - again.start, again.timings);

  // The floor: every file is in place, and the Node is new.
  await host.sh('systemctl stop kubelet');
  await cp.kubectl(`delete node ${host.name}`);
  await delay(1000);
  const ready = nodes.nextReady(host.name);
  const { start } = await timed(host, 'systemctl start kubelet');
  record('floor', (await ready) - start);
}

const outageScenario = (rounds, record) =>
  withCluster(async (cp, nodes) => {
    const rule = 'OUTPUT -p tcp --dport 6443 -j REJECT --reject-with tcp-reset';
    for (let round = 0; round < rounds; round++) {
      for (const tool of inTurn(['kubeadm', 'nodeboot'], round)) {
        const host = await benchHost(`${tool}${round}`, 11);
        await host.sh(`iptables -I ${rule}`);
        const ready = nodes.nextReady(host.name);
        const running = timed(host, joinCommand(tool, cp));
        // The outages end at even steps across kubeadm's pause of 5 s.
        await delay(5300 + (5000 * (round + 0.5)) / rounds);
        const { end } = await timed(host, `iptables -D ${rule}`);
        record(tool === 'kubeadm' ? 'kubeadmOutage' : 'outage', (await ready) - end);
        await running;
        await host.remove();
        await cp.kubectl(`delete node ${host.name}`);
      }
    }
  });

async function initScenario(rounds, record) {
  for (let round = 0; round < rounds; round++) {
    for (const series of inTurn(['kubeadmInit', 'init', 'initFloor'], round)) {
      const host = await benchHost('cp', 10, { images: '*' });
      const version = await host.sh('kubeadm version -o short');
      const command = series === 'init' ? 'nodeboot init -o json' : `kubeadm init --kubernetes-version ${version}`;
      const run = await (series === 'initFloor' ? startControlPlane(host) : timed(host, command));
      record(series, run.end - run.start, run.timings);
      await host.remove();
    }
  }
}

/** The floor of an init: every file is in place, and the kubelet is started. It ends when the components are healthy. */
async function startControlPlane(host) {
  const phases = (...names) => names.map((name) => `nodeboot init phase ${name}`).join(' && ');
  await host.sh(`${phases('certs all', 'kubeconfig all', 'kubelet-start')} && systemctl stop kubelet`);
  await host.sh(`${phases('etcd local', 'control-plane all')} && sync`);
  await delay(1500);
  const probes = ['6443/livez', '10257/healthz', '10259/livez'].map((path) => `https://127.0.0.1:${path}`).join(' ');
  // Asking any sooner would only take processor time from the components.
  const wait = `sleep 3.5; until curl -fsk --fail-early ${probes}; do sleep 0.1; done`;
  return timed(host, `timeout 120 sh -c 'systemctl start kubelet; ${wait}' >/dev/null`);
}

function rootScenario(rounds, record) {
  const measure = (series, program, args) => {
    const start = performance.now();
    const { stdout } = execaSync(program, args, { env: { PATH: process.env.PATH }, extendEnv: false });
    record(series, performance.now() - start, stdout ? JSON.parse(stdout).timings : {});
  };
  for (let round = 0; round < rounds * 5; round++) {
    const root = mkdtempSync(join(tmpdir(), 'nodeboot-bench-'));
    measure('emptyNode', process.execPath, ['-e', '']);
    measure('root', EXECUTABLE, ['join', '--root', root, '-o', 'json']);
    rmSync(root, { recursive: true });
  }
}

export const SCENARIOS = {
  root: rootScenario,
  join: joinScenario,
  stock: stockScenario,
  outage: outageScenario,
  init: initScenario,
  'control-plane': controlPlaneScenario,
  restart: restartScenario,
  upgrade: upgradeScenario,
};
