// The balancer's service on a fake machine. test/balancer/serve.test.js runs the real one.
import { existsSync } from 'node:fs';
import { BALANCER_SERVICE, readBalancerRecord } from '../../src/balancer/record.ts';
import { BALANCER_DROP_IN, BALANCER_REPORT_FILE, BALANCER_UNIT } from '../../src/support/paths.ts';

let lastPid = 900_000;

/** The init system, with the balancer's unit as one more that it knows. */
export function withBalancerService(machine, initSystem) {
  const has = (path) => existsSync(machine.root + path);
  async function start() {
    if (!has(BALANCER_UNIT)) throw new Error(`Unit ${BALANCER_SERVICE}.service not found`);
    const { seeds, own } = await readBalancerRecord(machine.disk);
    machine.balancer = { pid: ++lastPid };
    const servers = [own ?? seeds[0]].map((url) => ({ url, state: 'ready' }));
    machine.write({ [BALANCER_REPORT_FILE]: JSON.stringify({ ...machine.balancer, servers }) });
  }
  return {
    ...initSystem,
    status: async (service) =>
      service === BALANCER_SERVICE
        ? { exists: has(BALANCER_UNIT), active: !!machine.balancer, pid: machine.balancer?.pid }
        : initSystem.status(service),
    stop: async (service) =>
      service === BALANCER_SERVICE ? void (machine.balancer = undefined) : initSystem.stop(service),
    async restart(service) {
      if (service === BALANCER_SERVICE) return start();
      if (has(BALANCER_DROP_IN) && has(BALANCER_UNIT) && !machine.balancer) await start();
      return initSystem.restart(service);
    },
  };
}

/** The URLs that a machine's balancer would try. It learns the others from any that it reaches. */
export async function balancedServers(machine, listedBy) {
  const { seeds, own } = await readBalancerRecord(machine.disk);
  const known = [...new Set([own, ...(machine.learned ?? []), ...seeds])].filter(Boolean);
  for (const url of known) machine.learned = (await listedBy(url)) ?? machine.learned;
  return known;
}
