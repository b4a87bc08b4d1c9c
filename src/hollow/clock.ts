export interface Clock {
  now(): number;
  /** Calls `action` after `ms`, which may be infinite. The result cancels it. */
  after(ms: number, action: () => void): () => void;
}

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, action) {
    if (ms === Infinity) return () => {};
    let timer: NodeJS.Timeout;
    const wait = (left: number): void => {
      timer =
        left > LONGEST_TIMER_MS
          ? setTimeout(wait, LONGEST_TIMER_MS, left - LONGEST_TIMER_MS)
          : setTimeout(action, Math.max(0, Math.ceil(left)));
    };
    wait(ms);
    return () => clearTimeout(timer);
  },
};
