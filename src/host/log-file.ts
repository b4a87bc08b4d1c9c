// Finds the recent part of a log that is a plain file, in which only some lines say when they were written.

/** A line for the log itself. What a program prints before its logger is set up has no time, and follows this. */
export const startMark = (time: number): string => `nodeboot asked for a start at ${new Date(time).toISOString()}`;

const MARK = /nodeboot asked for a start at (\S+)$/;
const KLOG_TIME = /^[IWEF](\d\d)(\d\d) (\d\d:\d\d:\d\d\.\d{3})/;
const JSON_TIME = /^\{"ts":([\d.e+]+)/;

/** `modifiedAt` is the file's. A line with no time belongs with the line before it. */
export function linesSince(lines: string[], since: number, modifiedAt: number): string[] {
  const times = lines.map((line) => timeOf(line, modifiedAt));
  const isRecent = (index: number): boolean => (times[index] ?? -Infinity) >= since;
  // A mark outranks klog's times, which are in a time zone that this process may not share.
  let start = lines.findIndex((line, index) => MARK.test(line) && isRecent(index));
  if (start < 0) {
    const lastOld = times.findLastIndex((time) => time !== undefined && time < since);
    start = lastOld < 0 && modifiedAt >= since ? 0 : lines.findIndex((_, index) => index > lastOld && isRecent(index));
  }
  return start < 0 ? [] : lines.slice(start).filter((line) => !MARK.test(line));
}

function timeOf(line: string, modifiedAt: number): number | undefined {
  const mark = MARK.exec(line)?.[1];
  const json = JSON_TIME.exec(line)?.[1];
  if (mark) return Date.parse(mark);
  if (json) return Number(json);
  const [, month, day, clock] = KLOG_TIME.exec(line) ?? [];
  if (!clock) return undefined;
  // klog leaves the year out, and no line is much younger than its file.
  const inYear = (year: number): number => Date.parse(`${year}-${month}-${day}T${clock}`);
  const year = new Date(modifiedAt).getFullYear();
  return inYear(year) > modifiedAt + 86_400_000 ? inYear(year - 1) : inYear(year);
}
