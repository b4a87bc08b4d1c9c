import type { Change, Kind } from '../engine/resource.ts';
import { applyObject } from '../kube/objects.apply.ts';
import { type BootstrapToken, type TokenRequest, isLive, listTokens, newToken, tokenSecret } from '../kube/tokens.ts';
import { adminClient } from '../state/admin.ts';
import { objectName } from '../support/object.ts';
import { retry } from '../support/waiting.ts';
import { type AdminResource, askCluster } from './admin-api.ts';

/** A token that is created once: one that has expired or been deleted stays so. Its output is the live token. */
export interface Token extends AdminResource {
  request: TokenRequest;
  /**
   * Which live token stands for a random one: the nth with its description, or any with which a node can join.
   * Without it, none does.
   */
  reuse?: number | 'any';
}

/** Such a token is only looked for, and never created. */
const isLookup = ({ isDone, reuse }: Token): boolean => isDone === true || reuse === 'any';

function findLive({ request, reuse }: Token, tokens: BootstrapToken[]): BootstrapToken | undefined {
  const live = tokens.filter(isLive);
  if (reuse === 'any') return live.find(({ usages }) => usages.length === 2);
  if (request.token) return live.find(({ token }) => token === request.token);
  return reuse === undefined ? undefined : live.filter(({ description }) => description === request.description)[reuse];
}

export const kind: Kind<Token, Change & { token: BootstrapToken }> = {
  scope: 'cluster',
  async compare(resource, view) {
    const asked = await askCluster(view, adminClient(view, resource.kubeconfig), listTokens);
    const live = asked && findLive(resource, asked.answer);
    view.outputs.set(resource.id, live?.token);
    const token = newToken(resource.request);
    if (live || (asked && isLookup(resource))) return [];
    return [{ action: 'create', target: objectName(tokenSecret(token)), token, hidden: isLookup(resource) }];
  },
  async apply(resource, [change], step) {
    const api = await adminClient(step, resource.kubeconfig);
    const live = findLive(resource, await retry(step, () => listTokens(api, step.signal)));
    const { token } = change!;
    step.outputs.set(resource.id, live?.token ?? (isLookup(resource) ? undefined : token.token));
    if (live || isLookup(resource)) return [];
    const { action = 'update', object } = await applyObject(api, tokenSecret(token), step);
    return [{ action, target: objectName(object) }];
  },
};
