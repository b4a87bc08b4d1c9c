import test from 'ava';
import { selectPhases } from '../../src/config/phases.ts';
import { perform } from '../../src/engine/actions.ts';
import { emptyResult } from '../../src/engine/run.ts';
import { silentReporter } from '../../src/support/reporter.ts';

const ACTIONS = { plain: {}, hidden: { hidden: true }, cluster: { scope: 'cluster' }, addon: { phase: 'addon' } };

for (const [name, mode, done, listed] of [
  ['a whole run', {}, ['plain', 'hidden', 'cluster', 'addon'], ['plain', 'cluster', 'addon']],
  ['a dry run', { dryRun: true }, [], ['plain', 'cluster', 'addon']],
  ['a run that keeps to files', { filesOnly: true }, ['plain', 'hidden', 'addon'], ['plain', 'addon']],
  ['another phase', { phases: selectPhases('init', 'certs') }, ['plain', 'hidden', 'cluster'], ['plain', 'cluster']],
]) {
  test(`the actions of ${name}`, async (t) => {
    const run = { signal: new AbortController().signal, reporter: silentReporter, result: emptyResult() };
    const actions = Object.entries(ACTIONS).map(([target, more]) => ({
      action: 'write',
      target,
      perform: async () => target,
      ...more,
    }));
    t.deepEqual((await perform(run, mode, actions)).filter(Boolean), done);
    t.deepEqual(
      run.result.changes.map(({ target }) => target),
      listed,
    );
  });
}
