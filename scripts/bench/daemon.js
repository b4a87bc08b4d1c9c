// The daemon's memory and processor time on a joined lab host. Usage: npm run bench:daemon [-- PASSES]
import { cpus } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { eventually, removeHosts, startHost } from '../../test/helpers/lab.js';
import { check } from './check.js';
import './measure.js';

const PASSES = Number(process.argv[2] ?? 1000);
const IDLE_MS = 180_000;
const CONFIG = 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\ndaemon: {metricsPort: 10270, interval: 1h}\n';
const COUNT = 'curl -s 127.0.0.1:10270/metrics | sed -n "s/^nodeboot_passes_total.result=.ok.. //p"';

async function measure(host) {
  const pid = await host.sh('systemctl show -P MainPID nodeboot');
  const memory = async () => {
    const status = await host.sh(`cat /proc/${pid}/status`);
    const [all, own] = ['VmRSS', 'RssAnon'].map(
      (name) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(status)[1]) / 1024,
    );
    return { all, text: `${all.toFixed(1)} MiB resident, of which ${own.toFixed(1)} MiB is not shared` };
  };
  // Its own time and that of its children, which ping the watchdog, in ticks of 10 ms.
  const cpuMs = async () => 10 * Number(await host.sh(`awk '{ print $14 + $15 + $16 + $17 }' /proc/${pid}/stat`));

  await delay(20_000);
  const before = await cpuMs();
  await delay(IDLE_MS);
  const percent = (((await cpuMs()) - before) / IDLE_MS) * 100;
  check('processor time when idle', `${percent.toFixed(3)} % of a core`, percent < 0.1);
  const idle = await memory();
  check('memory when idle', idle.text, idle.all < 70);

  const sizes = [];
  const start = await cpuMs();
  for (let done = PASSES / 10; done <= PASSES; done += PASSES / 10) {
    await host.sh(`end=$(($(${COUNT}) + ${PASSES / 10}))
      while n=$(${COUNT}); [ "$n" -lt $end ]; do kill -HUP ${pid}; sleep 0.1; done`);
    sizes.push((await memory()).all);
  }
  console.log(`       MiB after each ${PASSES / 10} passes: ${sizes.map((size) => size.toFixed(1)).join(' ')}`);
  console.log(`       processor time for a pass: ${Math.round(((await cpuMs()) - start) / PASSES)} ms`);
  const growth = Math.max(...sizes.slice(5)) - Math.max(...sizes.slice(0, 5));
  check('growth from the first half to the second', `${growth.toFixed(1)} MiB`, growth < 2 && Math.max(...sizes) < 70);
  check(
    'restarts',
    await host.sh('systemctl show -P NRestarts nodeboot'),
    pid === (await host.sh('systemctl show -P MainPID nodeboot')),
  );
}

console.log(`${cpus().length} x ${cpus()[0].model}, Node.js ${process.version}`);
try {
  const host = await startHost('cp', 10);
  await host.write('/etc/nodeboot/config.yaml', CONFIG);
  await host.sh('nodeboot bake && nodeboot init && systemctl start nodeboot');
  await eventually('the first pass', () => host.sh('curl -sf 127.0.0.1:10270/healthz'));
  await measure(host);
} finally {
  await removeHosts();
}
