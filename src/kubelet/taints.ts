import { quoted } from '../support/text.ts';
import { labelValueProblem, qualifiedNameProblem, splitPair } from './labels.ts';

const TAINT_EFFECTS = ['NoSchedule', 'PreferNoSchedule', 'NoExecute'] as const;

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

/** Splits `KEY[=VALUE]:EFFECT`, and leaves validating the parts to `taintProblem`. */
export function splitTaint(text: string): Taint {
  const colon = text.includes(':') ? text.lastIndexOf(':') : text.length;
  const [key, value] = splitPair(text.slice(0, colon));
  return { key, ...(value && { value }), effect: text.slice(colon + 1) };
}

/** Why Kubernetes would refuse this taint, if it would. */
export function taintProblem({ key, value = '', effect }: Taint): string | undefined {
  if (!(TAINT_EFFECTS as readonly string[]).includes(effect)) {
    const meant = TAINT_EFFECTS.find((known) => known.toLowerCase() === effect.toLowerCase());
    const found = effect === '' ? 'has no effect (write KEY=VALUE:EFFECT)' : `has the effect ${quoted(effect)}`;
    return `the taint ${quoted(key)} ${found}; expected ${meant ?? `one of ${TAINT_EFFECTS.join(', ')}`}`;
  }
  return qualifiedNameProblem(key) ?? labelValueProblem(value);
}

export const formatTaint = ({ key, value, effect }: Taint): string => `${key}${value ? `=${value}` : ''}:${effect}`;

/** A Node holds one taint for each key and effect. */
export const taintId = ({ key, effect }: Taint): string => `${key}:${effect}`;

export const taintCommand = (nodeName: string, taints: string[]): string =>
  `kubectl taint node ${nodeName} --overwrite ${taints.join(' ')}`;
