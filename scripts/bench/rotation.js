// Times each rotation, under a client that must lose no write. Usage: npm run bench:rotation
import { succeed } from '../../test/helpers/control-plane-lab.js';
import { daemonCluster, startSecretClient } from '../../test/helpers/hardened-lab.js';
import { removeHosts } from '../../test/helpers/lab.js';
import { shellOn } from '../../test/helpers/network-lab.js';
import { check } from './check.js';
import './measure.js';

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

async function rotations() {
  const { cp1, w1 } = await daemonCluster();
  await shellOn(cp1, w1);
  for (const args of ['rollout --hardened', 'rotate encryption-key', 'rotate service-account-key', 'rotate ca']) {
    const stop = await startSecretClient(cp1, w1);
    const { total, ...steps } = (await succeed(cp1, `${args} --yes`)).timings;
    const { wrong, lost, gapMs } = await stop();
    const parts = Object.entries(steps).map(([step, ms]) => `${step} ${seconds(ms)}`);
    check(
      args,
      `${seconds(total)} (${parts.join(', ')}); longest gap ${seconds(gapMs)}`,
      wrong.length + lost.length === 0,
    );
  }
}

await rotations().finally(removeHosts);
