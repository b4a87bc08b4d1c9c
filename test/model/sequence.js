// Runs, shrinks and prints sequences. As text, a sequence is its cluster's size and its steps: `1: cp1 backup; cp1 reset`.
import { startAfresh } from './determinism.js';
import { pass } from '../helpers/fake-clock.js';
import { useCluster } from './data.js';
import { stepsOf } from './generate.js';
import { checkQuorum } from './quorum.js';
import { createSite } from './site.js';
import { runStep } from './step.js';

// Each command that is killed leaves its signal handlers.
process.setMaxListeners(0);

// Less than any restart of a fake pod takes.
const WATCH_MS = 200;

const SET_UP = { 1: ['cp1 init'], 3: ['cp1 init', 'cp2 join', 'cp3 join'] };

/** Runs the steps that a seed gives, and fails the test with a shrunk sequence if one breaks an invariant. */
export async function checkSeed(t, { size, seed, length }) {
  const nextStep = stepsOf(seed);
  const run = await runSequence(size, (site, at) => at < length && nextStep(site));
  report(t, run.failure ? await shrink(run) : run);
  return run;
}

export async function checkSequence(t, text) {
  const [, size, steps] = /^(\d):\s*(.*)$/s.exec(text.trim());
  const run = await replay(size, steps.split(/\s*;\s*/));
  report(t, run);
  return run;
}

function report(t, { size, steps, endings, failure }) {
  const course = steps.map((step, at) => `  ${step.padEnd(50)} ${endings[at]}`).join('\n');
  if (process.env.MODEL_TRACE) t.log(course);
  if (!failure) return t.pass();
  t.fail(`${failure}\n${course}\nMODEL_SEQUENCE='${size}: ${steps.join('; ')}' npx ava test/model/model.test.js`);
}

const replay = (size, steps) => runSequence(size, (_, at) => steps[at]);

/** Stops at the first step that breaks an invariant. */
async function runSequence(size, nextStep) {
  startAfresh();
  const teardowns = [];
  const names = SET_UP[size].map((step) => step.split(' ')[0]);
  const site = await createSite({ teardown: (step) => teardowns.unshift(step) }, [...names, 'w1']);
  let isOver = false;
  const watching = (async () => {
    for (; !isOver; await pass(WATCH_MS)) (checkQuorum(site), await useCluster(site));
  })();

  const [steps, endings] = [[], []];
  try {
    for (const step of SET_UP[size]) {
      const ending = await runStep(site, step);
      if (ending !== 'ok') site.fail(`The set-up's "${step}" ended with ${ending}`);
    }
    for (let step; !site.failure && (step = nextStep(site, steps.length));) {
      steps.push(step);
      endings.push(await runStep(site, step));
    }
    return { size, steps, endings, failure: site.failure };
  } finally {
    isOver = true;
    await watching;
    for (const step of teardowns) await step();
  }
}

/** Leaves out steps, and then their kills and second actions, for as long as the sequence fails in the same way. */
async function shrink(run) {
  const kindOf = ({ failure }) => failure?.replaceAll(/\d+/g, '');
  const attempt = async (steps) => {
    if (String(steps) === String(run.steps)) return false;
    const shorter = await replay(run.size, steps);
    return kindOf(shorter) === kindOf(run) && !!(run = shorter);
  };
  for (let count = 2 ** Math.floor(Math.log2(run.steps.length)); count >= 1; count /= 2)
    for (let at = run.steps.length - 1 - count; at > -count; at = Math.min(at, run.steps.length - 1) - count)
      await attempt(run.steps.filter((_, index) => index < at || index >= at + count));
  for (const extra of [/ & .*/, / kill@\d+/g])
    for (let at = 0; at < run.steps.length; at++) await attempt(run.steps.with(at, run.steps[at].replace(extra, '')));
  return run;
}
