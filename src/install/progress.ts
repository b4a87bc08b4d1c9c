import type { Run } from '../engine/run.ts';

const MIB = 2 ** 20;

/** `size` is zero where the server does not say. */
export type Meter = (file: string, received: number, size: number) => void;

/** One figure for all the downloads of a run. */
export const meterOf = (run: Run): Meter =>
  run.keep('download meter', () => {
    const files = new Map<string, { received: number; size: number }>();
    const sum = (field: 'received' | 'size'): number =>
      Math.ceil([...files.values()].reduce((total, file) => total + file[field], 0) / MIB);
    return (file: string, received: number, size: number): void => {
      const before = files.get(file)?.received ?? 0;
      files.set(file, { received, size: Math.max(size, received) });
      if (Math.ceil(before / MIB) < Math.ceil(received / MIB))
        run.reporter.progress?.('MiB downloaded', sum('received'), sum('size'));
    };
  });
