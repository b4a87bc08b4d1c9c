// The roles that a node asks for with --node-role.
import { quoted } from '../support/text.ts';
import { splitList } from './flag.ts';
import { qualifiedNameProblem } from './labels.ts';

export const ROLES_ANNOTATION = 'nodeboot/roles';
/** The roles whose labels a control plane has set, and may take off again. */
export const GRANTED_ROLES_ANNOTATION = 'nodeboot/granted-roles';

export const roleLabel = (role: string): string => `node-role.kubernetes.io/${role}`;

export const rolesIn = (annotations: Record<string, string> | undefined, key: string): string[] =>
  splitList(annotations?.[key] ?? '');

export function roleProblem(role: string): string | undefined {
  if (['control-plane', 'master'].includes(role)) return `only 'init' and 'join --control-plane' give the role ${role}`;
  return qualifiedNameProblem(roleLabel(role)) && `expected a name such as worker; found ${quoted(role)}`;
}
