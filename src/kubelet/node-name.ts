import { NodebootError } from '../support/errors.ts';

export const isDnsName = (name: string): boolean =>
  name.length <= 253 && name.split('.').every((label) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(label));

// The kubelet copies the name into the label kubernetes.io/hostname, and a label's value holds no more.
const MAX_LENGTH = 63;

/** The name as the kubelet will spell it. Throws when no Node could have it. */
export function normalizeNodeName(given: string, source: string): string {
  const name = given.trim().toLowerCase();
  if (isDnsName(name) && name.length <= MAX_LENGTH) return name;
  const problem = isDnsName(name)
    ? `has ${name.length} characters, and the label kubernetes.io/hostname takes ${MAX_LENGTH}`
    : 'may hold only letters, digits, "-" and ".", with a letter or digit at each end';
  const message = `The node name ${JSON.stringify(given.slice(0, 300))} (from ${source}) ${problem}`;
  throw new NodebootError('NODE_NAME_INVALID', message, `Choose another, such as --node-name ${suggestName(name)}`);
}

function suggestName(name: string): string {
  const host = name.length > MAX_LENGTH ? (name.split('.')[0] ?? '') : name;
  const labels = host.slice(0, MAX_LENGTH).split('.');
  const sanitized = labels.map((label) => label.replaceAll(/[^a-z0-9]+/g, '-').replaceAll(/^-|-$/g, ''));
  return sanitized.filter(Boolean).join('.') || 'node-1';
}
