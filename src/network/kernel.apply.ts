import type { Exec } from '../host/exec.ts';
import { runTool } from './kernel.observe.ts';
import { type Entry, TUNNEL, type Tunnel, commandsFor, tunnelCommands } from './routes.render.ts';

/** One process for any number of changes. A line that fails does not stop the others. */
async function runBatch(exec: Exec, program: string, lines: string[]): Promise<void> {
  if (lines.length > 0) await runTool(exec, program, ['-force', '-batch', '-'], `${lines.join('\n')}\n`);
}

/** Gives the number of changes. */
export async function changeEntries(exec: Exec, present: Entry[], wanted: Entry[]): Promise<number> {
  const lines = commandsFor(present, wanted);
  const of = (program: string): string[] => lines.filter((line) => line.startsWith('fdb ') === (program === 'bridge'));
  await runBatch(exec, 'bridge', of('bridge')).finally(() => runBatch(exec, 'ip', of('ip')));
  return lines.length;
}

/** Its entries go with it. */
export const removeTunnel = (exec: Exec): Promise<void> => runBatch(exec, 'ip', [`link del ${TUNNEL}`]);

export async function addTunnel(exec: Exec, tunnel: Tunnel): Promise<void> {
  await runBatch(exec, 'ip', tunnelCommands(tunnel));
  // Some drivers miscalculate the checksum of a tunnelled packet after NAT, and Services then hang for a minute.
  await exec.run('ethtool', ['-K', TUNNEL, 'tx-checksum-ip-generic', 'off']);
}
