import { readCertificateKey } from '../config/cluster-values.ts';
import type { Config } from '../config/config.ts';
import { tokenSpecsOf } from '../config/token-spec.ts';
import { BadValue, readToken } from '../config/values.ts';
import { perform } from '../engine/actions.ts';
import type { DryRunOption } from '../engine/mode.ts';
import { type Context, type Result, type Run, clientOf, runCommand } from '../engine/run.ts';
import { type Api, find } from '../kube/api.ts';
import { confirmingRefusals } from '../kube/forbidden.ts';
import { applyObject, deleteAt } from '../kube/objects.apply.ts';
import { type BootstrapToken, isLive, listTokens, newToken, tokenId, tokenPath, tokenSecret } from '../kube/tokens.ts';
import { pinsOf } from '../pki/inspect.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { adminAccess, joinCommandOf } from '../state/admin.ts';
import { BALANCER_SERVER } from '../support/balancer-address.ts';
import { NodebootError } from '../support/errors.ts';
import { ADMIN_KUBECONFIG } from '../support/paths.ts';
import { retry } from '../support/waiting.ts';
import { listApiServers } from './admin-api.ts';

export { generateToken } from '../kube/tokens.ts';
export { generateCertificateKey } from './uploaded-certs.ts';

export interface TokenOptions extends DryRunOption {
  kubeconfig?: string;
}

export interface CreatedTokens {
  /** The first, where a config file asks for several. */
  token: string;
  tokens: BootstrapToken[];
  caCertHash: string | undefined;
  joinCommand: string;
}

export async function createTokens(
  config: Config,
  context: Context,
  options: TokenOptions & { token?: string; certificateKey?: string },
): Promise<Result & CreatedTokens> {
  const given = checked('The token', options.token, readToken);
  const certificateKey = checked('--certificate-key', options.certificateKey, readCertificateKey);
  const specs = await tokenSpecsOf(config, context.host.files);
  const tokens = specs.map((spec, index) => newToken(index === 0 && given ? { ...spec, token: given } : spec));
  return withCluster(context, options, async (run, api, access) => {
    const existing = await retry(run, () => listTokens(api, run.signal));
    for (const token of tokens) {
      const id = tokenId(token.token);
      const same = existing.find((other) => tokenId(other.token) === id);
      if (same && isLive(same)) {
        Object.assign(token, requireSame(same, token));
        continue;
      }
      const create = async (): Promise<unknown> => {
        // The cluster is slow to delete a token that has expired.
        if (same) await retry(run, () => deleteAt(api, tokenPath(id), run.signal));
        // A Secret that exists by now is from an attempt whose reply was lost, and stays as it is.
        return applyObject(api, tokenSecret(token), run, { isAbsent: true, updateOf: (live) => live });
      };
      await perform(run, options, [{ action: 'create', target: `token/${id}`, perform: create }]);
    }
    const token = tokens[0]?.token ?? '';
    const servers = access.server === BALANCER_SERVER ? await listApiServers(api, run) : [access.server];
    const joinCommand = joinCommandOf({ servers, ca: access.ca }, token, certificateKey);
    return { token, tokens, caCertHash: pinsOf(access.ca ?? '')[0], joinCommand };
  });
}

/** A token that exists stands for the wanted one only if it can do the same. It keeps its own end. */
function requireSame(present: BootstrapToken, wanted: BootstrapToken): BootstrapToken {
  const id = tokenId(wanted.token);
  const hint = 'Delete it, or choose another.';
  if (present.token !== wanted.token) throw new NodebootError('API_REFUSED', `Another token has the ID ${id}`, hint);
  const describe = ({ usages, groups, expires }: BootstrapToken): string =>
    `the usages [${String(usages.toSorted())}], the groups [${String(groups.toSorted())}] and ${expires ? 'an' : 'no'} end`;
  if (describe(present) === describe(wanted)) return present;
  throw new NodebootError('API_REFUSED', `The token ${id} exists already, with ${describe(present)}`, hint);
}

export const showTokens = (context: Context, options: TokenOptions): Promise<Result & { tokens: BootstrapToken[] }> =>
  withCluster(context, options, async (run, api) => ({ tokens: await retry(run, () => listTokens(api, run.signal)) }));

/** Each name is a token or its ID. One that is gone already is only a warning. */
export async function deleteTokens(names: string[], context: Context, options: TokenOptions): Promise<Result> {
  const ids = names.map((name) =>
    /^[a-z0-9]{6}$/.test(name) ? name : tokenId(checked('A token to delete', name, readToken) ?? ''),
  );
  return withCluster(context, options, async (run, api) => {
    for (const id of ids) {
      const deletion = (): Promise<unknown> => retry(run, () => deleteAt(api, tokenPath(id), run.signal));
      if (await retry(run, () => find(api, tokenPath(id), run.signal)))
        await perform(run, options, [{ action: 'delete', target: `token/${id}`, perform: deletion }]);
      else run.reporter.warn(`The cluster has no token ${id}.`, 'INPUT_UNUSED');
    }
    return {};
  });
}

const TIMEOUT_MS = 60_000;

type Work<T> = (run: Run, api: Api, access: Access) => Promise<T>;

function withCluster<T extends object>(context: Context, options: TokenOptions, work: Work<T>): Promise<Result & T> {
  return runCommand(context, TIMEOUT_MS, async (run) => {
    const access = await adminAccess(run.host.files, options.kubeconfig ?? (await findKubeconfig(run)));
    return work(run, confirmingRefusals(clientOf(run, access)), access);
  }) as Promise<Result & T>;
}

/** In kubeadm's order. */
async function findKubeconfig({ host, env }: Run): Promise<string> {
  for (const path of [...(env.KUBECONFIG?.split(':') ?? []), env.HOME && `${env.HOME}/.kube/config`]) {
    if (path && (await host.files.stat(path))) return path;
  }
  return ADMIN_KUBECONFIG;
}

function checked(what: string, value: string | undefined, read: (text: string) => string): string | undefined {
  try {
    return value === undefined ? undefined : read(value);
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    throw new NodebootError('USAGE', `${what}: ${error.message}`, "See 'nodeboot token --help'.");
  }
}
