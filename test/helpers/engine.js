import { plainMode } from '../../src/config/mode.ts';
import { withEngine } from '../../src/engine/session.ts';
import { RESOURCE_KINDS } from '../../src/registry/kinds.ts';
import { runCommand } from '../../src/engine/run.ts';

/** Converges on resources with no command around them. `kinds` are more than the real ones, by name. */
export function converge(context, resources, { kinds = {}, ...mode } = {}) {
  const all = { ...RESOURCE_KINDS, load: async (name) => kinds[name] ?? RESOURCE_KINDS.load(name) };
  return runCommand(context, Infinity, (run) =>
    withEngine(run, all, plainMode('test', [], mode), async (session) => void (await session.converge(resources))),
  );
}
