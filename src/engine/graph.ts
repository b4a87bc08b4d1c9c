import type { Resource } from './resource.ts';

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
