const KLOG_LINE = /^([IWEF])\d{4} [\d:.]+ +\d+ [\w.-]+:\d+\] (.*)$/;

/** The line of a kubelet's output that best says why it exited, without klog's prefix. */
export function findErrorLine(lines: string[]): string | undefined {
  const entries = lines.map((line) => {
    const [, severity, text = line] = KLOG_LINE.exec(line) ?? [];
    return { severity, text: text.trim() };
  });
  const found =
    entries.findLast(({ severity, text }) => severity === 'F' || FATAL.test(text)) ??
    entries.findLast(({ severity }) => severity === 'E') ??
    entries.findLast(({ severity, text }) => !severity && text && !NOISE.test(text));
  return found?.text.slice(0, 2000);
}

const FATAL =
  /^(Error: |panic: |"(command failed|Failed to (run|start|parse|validate|load|construct|set|listen|create listener)[^"]*)")|Failed at step|Failed to (locate executable|execute)/;

/** What systemd says of any exit, and the kubelet's own notices and usage text. */
const NOISE = /^(Flag --|kubelet\.service: |(Start|Stopp)(ed|ing) |Failed to start kubelet|--|-\w, )/;
