import { type Fields, isFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type Flag, parseGates, splitList } from './flag.ts';
import { labelProblem, splitPair } from './labels.ts';
import { splitTaint, taintProblem } from './taints.ts';
import { type SettingKind, unsupportedReason } from './version-table.ts';
import { minorOf } from './version.ts';

/** Each flag that is known to stop this version of the kubelet, with where it came from and why. */
export const validateFlags = (flags: Flag[], version: string): string[] =>
  flags.flatMap((flag) =>
    flagProblems(flag, flags, version)
      .filter((problem) => problem !== undefined)
      .map((problem) => `--${flag.name} (from ${flag.origin}): ${problem}`),
  );

/** Throws one error for all of the user's settings that are invalid, if any are. */
export function requireValidSettings(problems: string[]): void {
  if (problems.length > 0)
    throw new NodebootError('KUBELET_SETTING_REFUSED', problems.join('\n'), 'Take that setting out, or change it.');
}

function flagProblems({ name, value }: Flag, all: Flag[], version: string): (string | undefined)[] {
  const missing = versionProblem('flag', name, version, 'the flag');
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
export function validateFields(config: Fields, version: string, originOf: (field: string) => string): string[] {
  return Object.entries(config).flatMap(([field, value]) => {
    const gates = field === 'featureGates' && isFields(value) ? Object.keys(value) : [];
    return [versionProblem('field', field, version, 'the field'), ...gates.map((gate) => gateProblem(gate, version))]
      .filter((problem) => problem !== undefined)
      .map((problem) => `${field} (from ${originOf(field)}): ${problem}`);
  });
}

const gateProblem = (gate: string, version: string): string | undefined =>
  versionProblem('gate', gate, version, `the gate ${gate}`);

function cloudProviderProblem(provider: string, flags: Flag[], version: string): string | undefined {
  if (provider === '' || provider === 'external') return undefined;
  const removed = versionProblem('cloudProvider', provider, version, `the provider ${provider}`);
  if (removed) return `${removed}; use "external"`;
  const turnedOn = flags.some(
    ({ name, value }) => name === 'feature-gates' && value.includes('DisableCloudProviders=false'),
  );
  return minorOf(version) >= 29 && !turnedOn ? 'in-tree providers are off from 1.29; use "external"' : undefined;
}

function versionProblem(kind: SettingKind, name: string, version: string, what: string): string | undefined {
  const reason = unsupportedReason(kind, name, version);
  return reason && `${what} ${reason}, and this kubelet is ${version}`;
}
