import { type Observation, type Probing, unclear } from '../../health/probe.ts';

const TASKS_PER_CPU = 8;

/** For a fault that is known only by a silence. On a host that is this short of CPU, pods are late without one. */
export async function unlessOverloaded({ host }: Probing, found: Observation): Promise<Observation> {
  const load = Number.parseFloat((await host.files.read('/proc/loadavg')) ?? '');
  if (!(load > TASKS_PER_CPU * (await host.system.cpuCount()))) return found;
  return unclear(
    `The host is overloaded, which may explain this. ${found.observed}`,
    "'top' shows what takes the CPU.",
  );
}
