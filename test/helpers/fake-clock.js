// A clock that stands still while the process has work to do, and then jumps to the next timer. A wait of minutes takes
// no time, and no result depends on this machine's speed. An open server or a real interval would stop it for good.
import { syncBuiltinESMExports } from 'node:module';
import timerPromises from 'node:timers/promises';

let now;
const timers = new Set();

/** Replaces the time and the timeouts of the whole process, which in AVA is one test file. */
export function useFakeClock() {
  if (now !== undefined) return;
  const origin = (now = Date.now());
  globalThis.Date = new Proxy(Date, {
    construct: (Real, args, target) => Reflect.construct(Real, args.length > 0 ? args : [now], target),
    get: (Real, key) => (key === 'now' ? () => now : Real[key]),
  });
  performance.now = () => now - origin;

  const clearReal = clearTimeout;
  globalThis.setTimeout = schedule;
  globalThis.clearTimeout = (timer) => void (timers.delete(timer) || clearReal(timer));
  timerPromises.setTimeout = (ms, value, { signal } = {}) => pass(ms, signal).then(() => value);
  syncBuiltinESMExports();

  // Node.js says beforeExit when no I/O, key or import is pending. AVA would take that for a test that hangs.
  const emit = process.emit;
  process.emit = function (event, ...args) {
    if (event !== 'beforeExit' || timers.size === 0) return emit.call(this, event, ...args);
    setImmediate(fireNext);
    return true;
  };
}

/** Lets time pass on the fake clock. */
export const pass = (ms, signal) =>
  new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => (timers.delete(timer), reject(signal.reason));
    const timer = schedule(() => (signal?.removeEventListener('abort', abort), resolve()), ms);
    signal?.addEventListener('abort', abort, { once: true });
  });

/** Moves the clock on at once, as if every machine had slept. The timers that were due meanwhile fire once each. */
export const skip = (ms) => void (now += ms);

/** Gives an event a time of its own, after all that came before and before all that follows. */
export const stamp = () => (now += 2) - 1;

function schedule(callback, ms, ...args) {
  const timer = { at: now + Math.max(1, Math.ceil(ms) || 0), fire: () => callback(...args) };
  timer.ref = timer.unref = () => timer;
  timers.add(timer);
  return timer;
}

function fireNext() {
  if (timers.size === 0) return;
  const next = [...timers].reduce((first, timer) => (timer.at < first.at ? timer : first));
  timers.delete(next);
  now = Math.max(now, next.at);
  next.fire();
}
