import { lastByKey } from '../support/data.ts';
import { type Mode, isInMode } from './mode.ts';
import type { Kind, Kinds, Resource } from './resource.ts';

export async function loadKinds(kinds: Kinds, resources: Resource[]): Promise<Map<string, Kind>> {
  const names = [...new Set(resources.map(({ kind }) => kind))];
  return new Map(await Promise.all(names.map(async (name) => [name, (await kinds.load(name))!] as const)));
}

/** The resources that a mode keeps. Leaving one out does not change the order of the others. */
export function select(resources: Resource[], kinds: Map<string, Kind>, mode: Mode): Resource[] {
  const { alone } = mode.phases;
  const isKept = ({ kind, phase, onRequest }: Resource): boolean =>
    (alone ? phase !== undefined : !onRequest) && isInMode(mode, { phase, scope: kinds.get(kind)?.scope });
  const kept = lastByKey(resources.filter(isKept), ({ id }) => id);
  const byId = new Map([...resources, ...kept].map((resource) => [resource.id, resource]));
  const needsOf = ({ needs = [] }: Resource, seen = new Set<string>()): string[] =>
    needs.flatMap((id) => {
      const need = seen.has(id) ? undefined : byId.get(id);
      seen.add(id);
      return !need ? [] : kept.includes(need) ? [id] : needsOf(need, seen);
    });
  return kept.map((resource) => ({ ...resource, needs: needsOf(resource), ...(alone && { isDone: false }) }));
}

type Visit = (resource: Resource) => Promise<void>;

/**
 * Visits each resource as soon as those that it needs have been visited, and never if one of them fails. Resolves when
 * no visit is under way, so that nothing changes behind the caller's back.
 */
export function walk(resources: Resource[], visit: Visit): Promise<PromiseSettledResult<void>[]> {
  const byId = new Map(resources.map((resource) => [resource.id, resource]));
  const visits = new Map<string, Promise<void>>();
  const start = (resource: Resource, path: string[]): Promise<void> => {
    const { id, needs = [] } = resource;
    if (path.includes(id)) throw new Error(`Resources need each other: ${[...path, id].join(' -> ')}`);
    const begin = (): Promise<void[]> => Promise.all(needs.map((need) => start(byId.get(need)!, [...path, id])));
    const visiting = visits.get(id) ?? begin().then(() => visit(resource));
    visits.set(id, visiting);
    return visiting;
  };
  return Promise.allSettled(resources.map((resource) => start(resource, [])));
}
