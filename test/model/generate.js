// Draws a sequence's steps one at a time, since what is possible and worth trying depends on the steps before.
import fc from 'fast-check';
import { ACTIONS } from './actions/actions.js';

const KILLED = { yes: 1, no: 5 };
const TOGETHER = { yes: 1, no: 1 };

/** Gives a function from the site to its next step. */
export function stepsOf(seed) {
  const [draw] = fc.sample(fc.gen(), { seed, numRuns: 1, unbiased: true });
  /** One key of an object whose values are weights. */
  const choose = (weights) => {
    const choices = Object.entries(weights).map(([key, weight]) => ({ arbitrary: fc.constant(key), weight }));
    return draw(() => fc.oneof(...choices));
  };

  function drawPart(site, isAllowed, busy) {
    const hostsOf = (action) => action.hosts(site).filter((host) => host !== busy);
    const possible = Object.entries(ACTIONS).filter(([, action]) => isAllowed(action) && hostsOf(action).length > 0);
    if (possible.length === 0) return undefined;
    const name = choose(Object.fromEntries(possible.map(([key, action]) => [key, action.weight(site)])));
    const action = ACTIONS[name];
    const host = draw(() => fc.constantFrom(...hostsOf(action)));
    const words = action.words ? choose(action.words(site, host)) : '';
    const kill = action.changes && choose(KILLED) === 'yes' ? `kill@${draw(fc.nat, action.changes)}` : '';
    return { action, host, text: [host.name, name, words, kill].filter(Boolean).join(' ') };
  }

  return (site) => {
    const first = drawPart(site, () => true);
    const mayMeet = first.action.stopsPods && site.controlPlanes().length > 2 && choose(TOGETHER) === 'yes';
    const second = mayMeet && drawPart(site, (action) => action.runsBesideOthers, first.host);
    return second ? `${first.text} & ${second.text}${choose({ '': 1, ' late': 2 })}` : first.text;
  };
}
