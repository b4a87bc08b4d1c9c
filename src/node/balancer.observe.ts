import { readBalancerRecord } from '../balancer/record.ts';
import { balancerFiles } from '../balancer/service.render.ts';
import type { Run } from '../engine/run.ts';
import { parseUnit } from '../kubelet/command-line.ts';
import { localApiServer } from '../state/admin.ts';
import { BALANCER_UNIT } from '../support/paths.ts';
import { findDaemonUnit, isInstalled } from './daemon.observe.ts';
import type { NodeRequest, ObservedBalancer } from './inputs.ts';

/** The balancer of a node that is to have one. A unit that works keeps its program, whichever nodeboot runs this. */
export async function observeBalancer(
  run: Run,
  { existing }: NodeRequest,
  initSystem: string,
): Promise<ObservedBalancer> {
  const { target } = run.host;
  const content = (await target.read(BALANCER_UNIT)) ?? '';
  const present = parseUnit([{ path: BALANCER_UNIT, content }]).execStart.map(({ text }) => text);
  const find = async (): Promise<string[]> =>
    (await findDaemonUnit(target, target.root === '/' ? await run.ownCommand?.() : undefined)).command ?? [
      '/usr/bin/nodeboot',
    ];
  const command =
    present.at(-1) === 'balancer' && (await isInstalled(target, present)) ? present.slice(0, -1) : await find();
  // What a host has kept from before its reset is another cluster's.
  const { seeds } = existing.identity ? await readBalancerRecord(target) : { seeds: [] };
  return { command, files: balancerFiles(command, initSystem), record: { seeds, own: await localApiServer(target) } };
}
