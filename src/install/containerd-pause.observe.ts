import { parse } from 'smol-toml';
import type { Host } from '../host/host.ts';
import { digString } from '../support/data.ts';

/**
 * The pause image of the containerd that runs as a service, which from 2.0 it does not tell over the CRI. The program
 * itself is asked, since the default differs by release. Undefined when it does not say.
 */
export async function askContainerdForPause(host: Host): Promise<string | undefined> {
  const { pid } = (await (await host.initSystem())?.status('containerd')) ?? {};
  const { executable, args = [] } = (pid && (await host.system.process(pid))) || {};
  if (!executable) return undefined;
  // Its own options may name another config.
  const { exitCode, stdout } = await host.exec.run(executable, [...args.slice(1), 'config', 'dump']);
  if (exitCode !== 0) return undefined;
  const config = parse(stdout, { integersAsBigInt: 'asNeeded' });
  return digString(config, 'plugins', 'io.containerd.cri.v1.images', 'pinned_images', 'sandbox');
}
