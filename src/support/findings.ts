/** Something known about the host, and how it came to be known. */
export interface Fact<T = string> {
  value: T;
  source: string;
}

/** The source of a fact that could not be detected. */
export const STATED_DEFAULT = 'default';

/** The outcome of one check. `check` is its name for --ignore-preflight-errors. */
export interface Finding {
  check: string;
  outcome: 'pass' | 'warn' | 'fail' | 'unknown';
  /** What was observed. */
  message: string;
  hint?: string;
  /** A fact could not be detected, and this default takes its place. Only a run under --root may go on with it. */
  assumed?: string;
  /** No option makes it a warning. */
  isFatal?: boolean;
  /** Going on could lose data, so it gives way only to its own name, given for this run. */
  guardsData?: boolean;
  /** Waiting may fix it. */
  transient?: boolean;
}

const finding =
  (outcome: Finding['outcome']) =>
  (check: string, message: string, hint?: string): Finding => ({ check, outcome, message, ...(hint && { hint }) });

export const pass = finding('pass');
export const warn = finding('warn');
export const fail = finding('fail');
export const fatal = (check: string, message: string, hint: string): Finding => ({
  ...fail(check, message, hint),
  isFatal: true,
});
export const unknown = finding('unknown');
/** A failure that `all`, a skipped preflight phase and a stored list do not lift. */
export const dataAtRisk = (check: string, message: string, hint: string): Finding => ({
  ...fail(check, message, hint),
  guardsData: true,
});

/** Marks an ignored check whose name is kept on the host, and was not given for this run. Journals hold the prefix. */
export const asStoredCheck = (name: string): string => `standing:${name}`;
