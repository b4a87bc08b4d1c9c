// `npm run bench`: each command beside what a user would run instead, on lab hosts. docs/performance.md has the method.
// Usage: index.js [--rounds N] [--only SCENARIO,...] [-o json]
import { cpus, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { removeHosts } from '../../test/helpers/lab.js';
import { addonsScenario } from './addons.js';
import { clusterStatusScenario } from './cluster-status.js';
import { commandsScenario } from './commands.js';
import { controlPlaneScenario } from './control-plane.js';
import { imageScenario } from './image.js';
import { initScenario } from './init.js';
import { joinScenario, outageScenario } from './join.js';
import { networkScenario } from './network.js';
import { createRace, tableOf } from './race.js';
import { recoveryScenario } from './recovery.js';
import { restartScenario, upgradeScenario } from './restarts.js';
import { secretsScenario } from './secrets.js';
import { stockScenario } from './stock.js';
import { workerScenario } from './worker.js';

const SCENARIOS = {
  init: initScenario,
  network: networkScenario,
  join: joinScenario,
  outage: outageScenario,
  'control-plane': controlPlaneScenario,
  stock: stockScenario,
  image: imageScenario,
  commands: commandsScenario,
  addons: addonsScenario,
  worker: workerScenario,
  restart: restartScenario,
  upgrade: upgradeScenario,
  secrets: secretsScenario,
  recovery: recoveryScenario,
  status: clusterStatusScenario,
};

const { values: options } = parseArgs({
  options: {
    rounds: { type: 'string', default: '7' },
    only: { type: 'string', default: Object.keys(SCENARIOS).join(',') },
    output: { type: 'string', short: 'o', default: 'text' },
  },
});

const machine = { cpu: cpus()[0].model, cores: cpus().length, loadAtStart: loadavg()[0] };
const rows = [];
for (const scenario of options.only.split(',')) {
  if (!SCENARIOS[scenario]) throw new Error(`--only takes ${Object.keys(SCENARIOS).join(', ')}; found ${scenario}`);
  const race = createRace(Number(options.rounds), (row) => {
    rows.push({ scenario, ...row });
    console.error(JSON.stringify(row));
  });
  await SCENARIOS[scenario](race).finally(removeHosts);
}
console.log(options.output === 'json' ? JSON.stringify({ machine, rows }, undefined, 2) : tableOf(rows));
if (rows.some(({ met }) => met === false)) process.exitCode = 1;
