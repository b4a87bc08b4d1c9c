import { NodebootError } from '../support/errors.ts';
import { isFileChange } from './files.ts';
import { walk } from './graph.ts';
import type { Journal } from './journal.ts';
import type { Change, FileChange, Kind, Resource, View } from './resource.ts';
import type { Run } from './run.ts';

/** The outcome of a comparison, which a dry run shows, `status` and the daemon report, and a real run applies. */
export interface Plan {
  resources: Resource[];
  kinds: Map<string, Kind>;
  view: View;
  /** In the order of the resources, without nodeboot's own bookkeeping. */
  changes: Change[];
  /** The journal of a killed run, where applying this plan finishes that run. */
  resumed: Journal | undefined;
}

/** Compares resources with what is there, and changes nothing. A kind's error becomes a change that is refused. */
export async function compare(run: Run, resources: Resource[], kinds: Plan['kinds'], resumed?: Journal): Promise<Plan> {
  const changes = new Map<string, Change[]>();
  const planned = new Map<string, FileChange>();
  const view: View = {
    ...run,
    mayAskCluster: resources.some(({ kind }) => kinds.get(kind)?.scope !== 'file'),
    async read(path) {
      const change = planned.get(path);
      if (change?.action === 'link') return view.read(change.to);
      return change ? (change.action === 'write' ? change.content : undefined) : run.host.target.read(path);
    },
    planned: (path) => planned.get(path),
    changesOf: (id) => changes.get(id) ?? [],
    has: (id) => resources.some((resource) => resource.id === id),
    entry: (kind, target) => resumed?.entries.find((entry) => entry.kind === kind && entry.target === target),
    outputs: new Map(),
  };

  const outcomes = await walk(resources, async (resource) => {
    const comparing = kinds.get(resource.kind)?.compare?.(resource, view) ?? Promise.resolve([]);
    const found = await comparing.catch((refusal: unknown): Change[] => {
      if (!(refusal instanceof NodebootError) || run.signal.aborted) throw refusal;
      return [{ action: 'fix', target: resource.id, refusal }];
    });
    changes.set(resource.id, found);
    for (const change of found.filter(isFileChange)) planned.set(change.target, change);
  });
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  return { resources, kinds, view, resumed, changes: listed(resources, changes) };
}

/** For a result. Two resources may each write one file, which is one change of the host. */
export function listed(resources: Resource[], changes: Map<string, Change[]>): Change[] {
  const all = resources.flatMap(({ id }) => changes.get(id) ?? []).filter(({ hidden }) => !hidden);
  const isSame = (a: Change, b: Change): boolean => a.action === b.action && a.target === b.target;
  return all.filter((change, index) => all.findIndex((other) => isSame(change, other)) === index);
}

/** Throws for the first change that is refused, and for all others that are refused for the same kind of reason. */
export function requireApplicable({ changes }: Plan): void {
  const refusals = changes.flatMap(({ refusal }) => refusal ?? []);
  const [first, ...others] = refusals.filter(({ code }) => code === refusals[0]?.code);
  if (!first) return;
  const all = (field: 'message' | 'hint'): string => [...new Set([first, ...others].map((e) => e[field]))].join('\n');
  throw others.length > 0 ? new NodebootError(first.code, all('message'), all('hint')) : first;
}
