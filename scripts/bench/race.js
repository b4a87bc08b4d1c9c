// Has nodeboot and its peer take turns at one job, and makes a row of the table from their times.
import { inTurn, median } from './measure.js';

// A job of under a second has no target unless it names one.
const [TARGET, TARGET_FROM_MS] = [0.5, 1000];

/**
 * `race(job, { own, peer, bound }, options)` runs each of those functions once in a round. Each is given the round, and
 * gives what `timed` does, or its `ms`. `bound` is the part of the job that no tool can leave out.
 * The options are `against`, which names the peer, the `target` for the ratio, `maxRounds`, and `maxMib` for nodeboot.
 */
export const createRace =
  (rounds, report) =>
  async (job, tools, { against, target, maxRounds = Infinity, maxMib } = {}) => {
    const runs = Object.fromEntries(Object.keys(tools).map((name) => [name, []]));
    for (let round = 0; round < Math.min(rounds, maxRounds); round++)
      for (const name of inTurn(Object.keys(tools), round)) {
        const run = await tools[name](round);
        runs[name].push({ ms: run.end - run.start, ...run });
      }

    const over = (name, read) => runs[name] && median(runs[name].map(read));
    const [own, peer, bound] = ['own', 'peer', 'bound'].map((name) => over(name, ({ ms }) => ms));
    const peakMib = Math.round(Math.max(...runs.own.map((run) => run.peakMib))) || undefined;
    const ratio = peer && own / peer;
    target ??= peer && Math.max(own, peer) > TARGET_FROM_MS ? TARGET : undefined;
    const verdicts = [target && ratio <= target, maxMib && peakMib <= maxMib].filter((met) => met !== undefined);
    const steps = Object.keys(runs.own[0].timings ?? {}).map((step) => [
      step,
      over('own', (run) => run.timings[step] ?? 0),
    ]);
    const samples = Object.entries(runs).map(([name, all]) => [name, all.map(({ ms }) => ms)]);
    report({
      ...{ job, own, peakMib, against, peer, bound, ratio, target, maxMib },
      met: verdicts.length > 0 ? !verdicts.includes(false) : undefined,
      steps: Object.fromEntries(steps),
      samples: Object.fromEntries(samples),
    });
    return runs;
  };

const timeOf = (ms) => (ms === undefined ? '' : ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toPrecision(3)} s`);

/** In Markdown, as docs/performance.md has it. */
export function tableOf(rows) {
  const lines = rows.map(({ job, own, peakMib, against, peer, bound, ratio, target, maxMib, met }) => {
    const targets = [target, maxMib && `${maxMib} MiB`].filter(Boolean).join(', ');
    const verdict = met === undefined ? '' : `${targets}: ${met ? 'met' : 'missed'}`;
    return [job, timeOf(own), peakMib, against, timeOf(peer), ratio?.toFixed(2), timeOf(bound), verdict];
  });
  const head = ['Job', 'nodeboot', 'MiB', 'Peer', 'Its time', 'Ratio', 'Lower bound', 'Target'];
  return [head, head.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
