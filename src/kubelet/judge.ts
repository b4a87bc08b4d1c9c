import { type Fields, isFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type Flag, parseGates, splitList } from './flag.ts';
import { labelProblem, splitPair } from './labels.ts';
import { splitTaint, taintProblem } from './taints.ts';
import { lack } from './version-table.ts';
import { minorOf } from './version.ts';

/** Each flag that is known to stop this version of the kubelet, with where it came from and why. */
export const judgeFlags = (flags: Flag[], version: string): string[] =>
  flags.flatMap((flag) =>
    flagProblems(flag, flags, version)
      .filter((problem) => problem !== undefined)
      .map((problem) => `--${flag.name} (from ${flag.origin}): ${problem}`),
  );

/** Throws one error for all of the user's settings that were judged bad, if any were. */
export function refuseSettings(problems: string[]): void {
  if (problems.length > 0)
    throw new NodebootError('KUBELET_SETTING_REFUSED', problems.join('\n'), 'Take that setting out, or change it.');
}

function flagProblems({ name, value }: Flag, all: Flag[], version: string): (string | undefined)[] {
  const missing = lacking(version, 'the flag', lack('flag', name, version));
  if (missing) return [missing];
  switch (name) {
    case 'feature-gates':
      return parseGates(value).map(([gate]) => gateProblem(gate, version));
    case 'cloud-provider':
      return [cloudProviderProblem(value, all, version)];
    case 'node-labels':
      return splitList(value).map((label) => labelProblem(...splitPair(label)));
    case 'register-with-taints':
      return splitList(value).map((taint) => taintProblem(splitTaint(taint)));
    default:
      return [];
  }
}

/** The same for the fields and gates of a user's KubeletConfiguration. */
export function judgeFields(config: Fields, version: string, originOf: (field: string) => string): string[] {
  return Object.entries(config).flatMap(([field, value]) => {
    const gates = field === 'featureGates' && isFields(value) ? Object.keys(value) : [];
    return [
      lacking(version, 'the field', lack('field', field, version)),
      ...gates.map((gate) => gateProblem(gate, version)),
    ]
      .filter((problem) => problem !== undefined)
      .map((problem) => `${field} (from ${originOf(field)}): ${problem}`);
  });
}

const gateProblem = (gate: string, version: string): string | undefined =>
  lacking(version, `the gate ${gate}`, lack('gate', gate, version));

function cloudProviderProblem(provider: string, flags: Flag[], version: string): string | undefined {
  if (provider === '' || provider === 'external') return undefined;
  const removed = lacking(version, `the provider ${provider}`, lack('cloudProvider', provider, version));
  if (removed) return `${removed}; use "external"`;
  const turnedOn = flags.some(
    ({ name, value }) => name === 'feature-gates' && value.includes('DisableCloudProviders=false'),
  );
  return minorOf(version) >= 29 && !turnedOn ? 'in-tree providers are off from 1.29; use "external"' : undefined;
}

const lacking = (version: string, what: string, how: string | undefined): string | undefined =>
  how && `${what} ${how}, and this kubelet is ${version}`;
