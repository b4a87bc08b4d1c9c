import { MAX_CONFIG_BYTES } from '../config/decode.ts';
import { readConfigFiles } from '../config/files.observe.ts';
import type { ConfigFile } from '../config/layers.ts';
import { DEFAULT_TIMEOUT } from '../config/run-spec.ts';
import { type Context, hostUntil } from '../engine/run.ts';
import { readAtMost } from '../host/files.ts';
import { parseDuration } from '../support/duration.ts';
import { withDeadline } from '../support/waiting.ts';

/** A command's deadline begins here, since its config may come from a pipe. `timeout` is the option's value. */
export async function readConfigInTime(context: Context, named?: string, timeout = ''): Promise<ConfigFile[]> {
  const began = performance.now();
  const files = await withDeadline(
    context.signal,
    parseDuration(timeout) || parseDuration(DEFAULT_TIMEOUT)!,
    (signal) => (named === '-' ? readStandardInput(signal) : readConfigFiles(hostUntil(context.host, signal), named)),
  );
  context.spentMs = performance.now() - began;
  return files;
}

async function readStandardInput(signal: AbortSignal): Promise<ConfigFile[]> {
  const { readPipe } = await import('../host/read-pipe.ts');
  const bytes = await readAtMost(readPipe(process.stdin, 'standard input', signal), MAX_CONFIG_BYTES + 1);
  return [{ name: 'stdin', bytes }];
}
