import { quoted } from '../support/text.ts';
import { isDnsName } from './node-name.ts';

const NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const NAME_RULE = 'up to 63 letters, digits, "-", "_" or ".", with a letter or digit at each end';

/** Splits `KEY=VALUE`; a bare key has the empty value. */
export function splitPair(text: string): [key: string, value: string] {
  const [key = '', ...value] = text.split('=');
  return [key, value.join('=')];
}

/** Why Kubernetes would refuse this key of a label or taint, if it would. */
export function qualifiedNameProblem(key: string): string | undefined {
  const slash = key.indexOf('/');
  if (NAME.test(key.slice(slash + 1)) && (slash < 0 || isDnsName(key.slice(0, slash)))) return undefined;
  return `the key ${quoted(key)} is not valid; expected an optional DNS name and "/", then ${NAME_RULE}`;
}

export const labelValueProblem = (value: string): string | undefined =>
  value === '' || NAME.test(value) ? undefined : `the value ${quoted(value)} is not valid; expected ${NAME_RULE}`;

const SELF_ASSIGNABLE = new Set([
  ...['hostname', 'os', 'arch'].map((name) => `kubernetes.io/${name}`),
  ...['os', 'arch', 'instance-type'].map((name) => `beta.kubernetes.io/${name}`),
  ...['zone', 'region'].flatMap((name) => [
    `topology.kubernetes.io/${name}`,
    `failure-domain.beta.kubernetes.io/${name}`,
  ]),
]);

/** Why a kubelet would refuse to start with this label, if it would. */
export function labelProblem(key: string, value: string): string | undefined {
  const malformed = qualifiedNameProblem(key) ?? labelValueProblem(value);
  if (malformed) return malformed;
  const reserved = /^([^/]*\.)?(kubernetes|k8s)\.io\//.test(key);
  if (!reserved || SELF_ASSIGNABLE.has(key) || /^([^/]*\.)?(kubelet|node)\.kubernetes\.io\//.test(key))
    return undefined;
  const role = /^node-role\.kubernetes\.io\/(?!control-plane$|master$)(.*)/.exec(key)?.[1];
  return `a node may not give itself the label ${key}; ${role ? `use --node-role ${role}, or ` : ''}after the join, run: kubectl label node NODE ${key}=${value}`;
}
