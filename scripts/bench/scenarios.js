// Each scenario takes the number of rounds, and gives its samples to `record(series, value, timings)`.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { EXECUTABLE, benchHost, inTurn, timed, withCluster } from './measure.js';
import { restartScenario, upgradeScenario } from './restarts.js';
import { stockScenario } from './stock.js';

const joinCommand = (tool, cp) =>
  tool === 'kubeadm' ? `kubeadm join ${cp.joinArgs}` : `nodeboot join ${cp.joinArgs} -o json`;

const joinScenario = (rounds, record) =>
  withCluster(async (cp, nodes) => {
    for (let round = 0; round < rounds; round++) {
      for (const tool of inTurn(['kubeadm', 'fresh', 'baked'], round)) {
        const host = await benchHost(`${tool}${round}`, 11, { bake: tool === 'baked' });
        const ready = nodes.nextReady(host.name);
        const run = await timed(host, joinCommand(tool, cp));
        record(tool, (await ready) - run.start, run.timings);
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
    for (const tool of inTurn(['kubeadm', 'nodeboot'], round)) {
      const host = await benchHost('cp', 10, { images: '*' });
      const version = await host.sh('kubeadm version -o short');
      const run = await timed(
        host,
        tool === 'kubeadm' ? `kubeadm init --kubernetes-version ${version}` : 'nodeboot init -o json',
      );
      record(tool === 'kubeadm' ? 'kubeadmInit' : 'init', run.end - run.start, run.timings);
      await host.remove();
    }
  }
}

function rootScenario(rounds, record) {
  const measure = (series, program, args) => {
    const start = performance.now();
    const { status, stdout } = spawnSync(program, args, { env: { PATH: process.env.PATH }, encoding: 'utf8' });
    if (status !== 0) throw new Error(`${program} ended with ${status}`);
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
  restart: restartScenario,
  upgrade: upgradeScenario,
};
