import type { Reporter } from '../support/reporter.ts';
import { maskSecrets } from '../support/secrets.ts';
import { abridge } from '../support/text.ts';

export interface Terminal extends Reporter {
  /** `fields` say the same to a program. */
  step(message: string, fields?: object): void;
  error(message: string, hint: string, code: string): void;
  /** A bar beside the spinner, or else a line every few seconds. */
  progress: (what: string, done: number, total: number) => void;
  /** Keeps these lines up to date above the spinner. False, and nothing is shown, where there is no terminal. */
  live(lines: () => string[]): boolean;
  /** Ends the spinner, before anything else is printed or asked. */
  settle(): void;
  /** Asks a yes-or-no question. Anything but a yes is a no, and so is the end of the input. */
  confirm: (question: string) => Promise<boolean>;
}

export const PROGRESS_EVERY_MS = 5000;

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const COLOURS = { red: 31, yellow: 33, dim: 2 };

/** Progress as plain lines. On a terminal there is also colour, and a spinner below the last step. */
export function createTerminal(
  stream: NodeJS.WriteStream,
  env: NodeJS.ProcessEnv,
  verbose: boolean,
  signal?: AbortSignal,
): Terminal {
  const lively = stream.isTTY && env.TERM !== 'dumb';
  const paint = (colour: keyof typeof COLOURS, text: string): string =>
    lively && !env.NO_COLOR ? `\u001B[${COLOURS[colour]}m${text}\u001B[0m` : text;
  let spinner: NodeJS.Timeout | undefined;
  let bar = '';
  let progressAt = performance.now();

  let liveLines: (() => string[]) | undefined;
  let linesDrawn = 0;

  const erase = (): string => {
    const up = linesDrawn;
    linesDrawn = 0;
    return up > 0 ? `\r\u001B[${up}A\u001B[J` : spinner ? '\r\u001B[K' : '';
  };
  // A line that wraps or scrolls away could not be erased.
  const redrawn = (lines: string[]): string => {
    const fitting = lines
      .slice(0, (stream.rows || 24) - 2)
      .map((line) => clean(line).slice(0, (stream.columns || 80) - 1));
    const text = erase() + fitting.map((line) => `${line}\n`).join('');
    linesDrawn = fitting.length;
    return text;
  };
  const print = (text: string): void => void stream.write(`${erase()}${text}\n`);
  const settle = (): void => {
    if (spinner) stream.write(erase());
    clearInterval(spinner);
    spinner = liveLines = undefined;
    bar = '';
  };
  const spin = (): void => {
    let ticks = 0;
    const draw = (): void => {
      const above = liveLines && (linesDrawn === 0 || ticks % 5 === 0) ? redrawn(liveLines()) : '';
      const frame = FRAMES[++ticks % FRAMES.length];
      stream.write(`${above}\r${frame} ${paint('dim', `${Math.floor(ticks / 10)}s`)}${bar}`);
    };
    spinner = setInterval(draw, 100).unref();
  };
  return {
    step(message) {
      if (liveLines) return print(clean(message));
      settle();
      print(clean(message));
      if (lively) spin();
    },
    warn: (message) => print(`${paint('yellow', 'warning:')} ${clean(message)}`),
    debug: (message) => void (verbose && print(paint('dim', clean(message)))),
    error(message, hint) {
      settle();
      const indent = (text: string): string => clean(text).replaceAll('\n', '\n       ');
      print(`${paint('red', 'error:')} ${indent(message)}\n ${paint('dim', 'hint:')} ${indent(hint)}`);
    },
    progress(what, done, total) {
      if (lively) {
        if (!spinner) spin();
        bar = ` ${what} [${'#'.repeat((30 * done) / total).padEnd(30)}] ${done}/${total}\u001B[K`;
      } else if (performance.now() - progressAt > PROGRESS_EVERY_MS) {
        progressAt = performance.now();
        print(`${what}: ${done} of ${total}`);
      }
    },
    live(lines) {
      if (!lively) return false;
      liveLines = lines;
      if (!spinner) spin();
      return true;
    },
    settle,
    async confirm(question) {
      settle();
      process.stderr.write(`${question} [y/N] `);
      const isYes = await readAnswer(signal);
      if (!process.stdin.isTTY) process.stderr.write('\n');
      return isYes;
    },
  };
}

// A message may quote a server or a file, which must not get to steer the terminal.
const clean = (text: string): string => abridge(maskSecrets(text)).replaceAll(/(?![\n\t])\p{Cc}/gu, '\uFFFD');

export async function readAnswer(signal?: AbortSignal): Promise<boolean> {
  const { createInterface } = await import('node:readline');
  const lines = createInterface({ input: process.stdin, signal });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return /^y(es)?$/i.test(String(answer.value ?? '').trim());
}
