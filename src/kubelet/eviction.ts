import { type Fields, dig } from '../support/data.ts';
import { DEFAULT_EVICTION_HARD } from './configuration.render.ts';
import { type Flag, flagValue, splitList } from './flag.ts';
import { amountOf } from './quantity.ts';

/** The least that a signal such as `nodefs.available` must have, of a `total`, for the kubelet not to evict pods. */
export function evictionThreshold(
  signal: string,
  total: number,
  flags: Flag[],
  config: Fields,
): { text: string; least: number } {
  const flag = flagValue(flags, 'eviction-hard');
  const ofFlag = flag === undefined ? undefined : Object.fromEntries(splitList(flag).map(splitThreshold));
  const value = dig(ofFlag ?? config.evictionHard ?? DEFAULT_EVICTION_HARD, signal);
  const text = typeof value === 'string' ? value : '0';
  // The kubelet takes 100% to mean none.
  const least = text.endsWith('%') ? (total * (Number.parseFloat(text) % 100)) / 100 : amountOf(signal, text);
  return { text, least };
}

const splitThreshold = (text: string): [string, string] => text.split('<') as [string, string];
