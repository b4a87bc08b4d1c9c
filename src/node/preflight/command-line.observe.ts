import { flagValue } from '../../kubelet/flag.ts';
import { validateFlags } from '../../kubelet/validate.ts';
import { type Finding, fail, pass, warn } from '../../support/findings.ts';
import type { CheckContext } from '../inputs.ts';

const CHECK = 'KubeletCommandLine';

/** The flags that must be as nodeboot renders them, or the node cannot work. */
const REQUIRED = ['cgroup-driver', 'container-runtime-endpoint', 'hostname-override'];

/** Validates what other drop-ins and environment files add to the kubelet's command line, or take from it. */
export function checkCommandLine({ node, flags, kubeletVersion }: CheckContext): Finding[] {
  const ownFlags = node.kubelet.flags;
  const findings = validateFlags(flags, kubeletVersion).map((problem) =>
    fail(CHECK, problem, 'Take that flag out of that file.'),
  );

  const lost = ownFlags.filter(({ name }) => flagValue(flags, name) === undefined);
  if (lost.length > 0 || flagValue(flags, 'config') === undefined) {
    const origin = node.command.words[0]?.origin ?? 'A drop-in of kubelet.service';
    const hint =
      'Remove its ExecStart lines, and set KUBELET_EXTRA_ARGS in /etc/default/kubelet for flags of your own.';
    return [...findings, fail(CHECK, `${origin} starts the kubelet without nodeboot's flags or config`, hint)];
  }

  const expected = new Map(ownFlags.map(({ name, value }) => [name, value])).set('hostname-override', node.name);
  for (const [name, own] of expected) {
    const last = flags.findLast((flag) => flag.name === name);
    // These two add to their earlier values.
    if (!last || same(name, last.value, own) || ['feature-gates', 'node-labels'].includes(name)) continue;
    const message = `${last.origin} sets --${name}=${last.value}, which overrides nodeboot's ${own}`;
    const hint = `Take it out of that file${name === 'hostname-override' ? `, or pass --node-name ${last.value}` : ''}.`;
    findings.push((REQUIRED.includes(name) ? fail : warn)(CHECK, message, hint));
  }
  return findings.length > 0 ? findings : [pass(CHECK, `No other file breaks the kubelet's ${flags.length} flags`)];
}

function same(name: string, a: string, b: string): boolean {
  if (name === 'hostname-override') return a.toLowerCase() === b;
  const socket = (endpoint: string): string => endpoint.replace(/^(unix:\/\/)?(\/var(?=\/run\/))?/, '');
  return name === 'container-runtime-endpoint' ? socket(a) === socket(b) : a === b;
}
