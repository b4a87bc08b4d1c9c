import { parseJson } from '../support/data.ts';

const KLOG_LINE = /^([IWEF])\d{4} [\d:.]+ +\d+ [\w.-]+:\d+\] (.*)$/;
const MAX_LENGTH = 2000;

/** The line of a kubelet's output that best says why it exited, without klog's prefix. */
export function findErrorLine(lines: string[]): string | undefined {
  return findCrash(lines) ?? findLoggedError(lines);
}

/** Why Go's runtime ended the program, if it did, and the function that was running. */
export function findCrash(lines: string[]): string | undefined {
  const start = lines.findLastIndex((line) => CRASH.test(line));
  if (start < 0) return undefined;
  const trace = lines.slice(start);
  const [running, next] = trace.flatMap((line, index) => (line.startsWith('goroutine ') ? [index] : []));
  const frames = trace.slice(running ?? trace.length, next).flatMap((line) => FRAME.exec(line)?.[1] ?? []);
  const frame = frames.find((name) => !RUNTIME_FRAME.test(name));
  return (lines[start]!.trim() + (frame ? `, in ${frame}` : '')).slice(0, MAX_LENGTH);
}

/** The `err` or `error` field of a line in klog's, logrus's or JSON's format, with the quotes inside it unescaped. */
export function errorOfLine(line: string): string | undefined {
  const quoted = /(?:\berr(?:or)?=|"err(?:or)?":)("(?:[^"\\]|\\.)*")/.exec(line)?.[1];
  return quoted && ((parseJson(quoted) as string | undefined) ?? quoted).replaceAll(/\\+"/g, '"');
}

function findLoggedError(lines: string[]): string | undefined {
  const entries = lines.map((line) => {
    const [, severity, text = line] = KLOG_LINE.exec(line) ?? [];
    return { severity, text: text.trim() };
  });
  const found =
    entries.findLast(({ severity, text }) => severity === 'F' || FATAL.test(text)) ??
    entries.findLast(({ severity }) => severity === 'E') ??
    entries.findLast(({ severity, text }) => !severity && text && !NOISE.test(text));
  return found?.text.slice(0, MAX_LENGTH);
}

const CRASH = /^(panic|fatal error|SIG[A-Z]+): /;
const FRAME = /^(\S+)\([^()]*\)$/;
/** What raises a crash or passes it on. */
const RUNTIME_FRAME = /^(panic$|internal\/)|(^|\/)runtime\./;

const FATAL =
  /^(Error: |"(command failed|Failed to (run|start|parse|validate|load|construct|set|listen|create listener)[^"]*)")|Failed at step|Failed to (locate executable|execute)/;

/** What systemd says of any exit, and the kubelet's own notices and usage text. */
const NOISE = /^(Flag --|kubelet\.service: |(Start|Stopp)(ed|ing) |Failed to start kubelet|--|-\w, )/;
