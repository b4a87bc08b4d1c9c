import { recordText } from '../balancer/record.ts';
import { BALANCER } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import { fileResource, idsOf, resource } from '../registry/kinds.ts';
import { BALANCER_SERVER } from '../support/balancer-address.ts';
import * as paths from '../support/paths.ts';
import type { ObservedNode } from './inputs.ts';

export interface BalancerAddresses {
  /** URLs at which the cluster has been reached, or is said to be. */
  seeds?: string[];
  /** That of a control plane which may have no manifest yet. */
  ownServer?: string;
}

const MAX_SEEDS = 20;
const UNITS = [paths.BALANCER_DROP_IN, paths.BALANCER_UNIT, paths.OPENRC_BALANCER_CONF, paths.OPENRC_BALANCER_SCRIPT];

/** The files of its service are among the node's own. */
export function balancerResources({ balancer, existing, service }: ObservedNode, given: BalancerAddresses): Resource[] {
  if (!balancer) return [];
  const absent = (path: string, needs: string[] = []): Resource => fileResource({ path, absent: true }, { needs });
  if (balancer === 'unwanted') {
    const files = [...UNITS, paths.API_SERVERS_FILE].map((path) => absent(path, [BALANCER]));
    return [
      ...(service ? [resource('balancer', BALANCER, {})] : []),
      ...files,
      absent(paths.BALANCER_FILE, idsOf(files)),
    ];
  }
  const { command, record } = balancer;
  const seeds = [...new Set([...record.seeds, ...(given.seeds ?? [])])].filter((url) => url !== BALANCER_SERVER);
  const content = recordText({ seeds: seeds.slice(-MAX_SEEDS), own: given.ownServer ?? record.own });
  const stale = existing.identity ? [] : [absent(paths.API_SERVERS_FILE)];
  const needs = [paths.STATE_FILE, ...idsOf(stale)];
  return [
    ...stale,
    fileResource({ path: paths.BALANCER_FILE, content, secret: true }, { needs }),
    ...(service ? [resource('balancer', BALANCER, { command, needs: [paths.BALANCER_FILE, ...UNITS] })] : []),
  ];
}
