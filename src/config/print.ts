import { type Fields, isEmpty, isFields } from '../support/data.ts';
import { toYaml } from '../support/yaml.ts';
import { type Documents, KINDS, type Kind } from './kinds.ts';
import { RUN_FIELDS } from './schemas/nodeboot.ts';

/** The documents with `apiVersion` and `kind`, as they would stand in a file. */
export const withHeaders = (documents: Documents): Fields[] =>
  Object.entries(documents)
    .filter(([, data]) => Object.keys(data).length > 0)
    .map(([kind, data]) => ({ apiVersion: KINDS[kind as Kind].apiVersions[0], kind, ...data }));

export const formatDocuments = (documents: Fields[]): string =>
  documents
    .map(({ apiVersion, kind, ...data }) => toYaml({ apiVersion, kind }) + (isEmpty(data) ? '' : toYaml(data)))
    .join('---\n');

const SECRET_FIELDS = ['token', 'tlsBootstrapToken', 'certificateKey'];

/** The documents with each secret replaced, or left out when there is no `replacement`. */
export function withoutSecrets(documents: Documents, replacement?: string): Documents {
  const clean = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(clean);
    if (!isFields(value)) return value;
    const entries = Object.entries(value).map(([key, inner]) => [
      key,
      inner && SECRET_FIELDS.includes(key) ? replacement : clean(inner),
    ]);
    return Object.fromEntries(entries.filter(([, inner]) => inner !== undefined));
  };
  const { JoinConfiguration, InitConfiguration, ...others } = documents;
  const own = others.NodebootConfiguration;
  if (own?.registries) {
    const entries = Object.entries(own.registries).map(([host, { password, ...open }]) => [
      host,
      password && replacement !== undefined ? { ...open, password: replacement } : open,
    ]);
    others.NodebootConfiguration = { ...own, registries: Object.fromEntries(entries) as typeof own.registries };
  }
  return { ...(clean({ JoinConfiguration, InitConfiguration }) as Documents), ...others };
}

/** The registries' passwords, which `withoutSecrets` takes out, as documents for a file of their own. Empty without any. */
export function registryPasswords({ NodebootConfiguration: own }: Documents): Documents {
  const entries = Object.entries(own?.registries ?? {}).flatMap(([host, { password }]) =>
    password ? [[host, { password }] as const] : [],
  );
  return entries.length > 0 ? { NodebootConfiguration: { registries: Object.fromEntries(entries) } } : {};
}

/** For showing a config: a URL's login and query may be secrets too. */
export function withMaskedUrls(documents: Documents, mask: string): Documents {
  const own = documents.NodebootConfiguration;
  if (!own) return documents;
  const masked = (['mirror', 'bundle'] as const).flatMap((field) => {
    const url = own[field]?.startsWith('http') && own[field];
    return url ? [[field, url.replace(/\/\/[^/]*@/, `//${mask}@`).replace(/\?.*/, `?${mask}`)] as const] : [];
  });
  return { ...documents, NodebootConfiguration: { ...own, ...Object.fromEntries(masked) } };
}

/** What describes the node, without secrets and without what concerns one run only: what state.json keeps. */
export function storedOptions(all: Documents): Documents {
  const {
    JoinConfiguration,
    InitConfiguration,
    NodebootConfiguration,
    ResetConfiguration,
    UpgradeConfiguration,
    ...others
  } = withoutSecrets(all);
  const own = Object.fromEntries(Object.entries(NodebootConfiguration ?? {}).filter(([key]) => !(key in RUN_FIELDS)));
  const lasting = (document: Fields = {}): Fields => {
    const { discovery, dryRun, timeouts, bootstrapTokens, nodeRegistration = {}, ...rest } = document;
    return { ...rest, nodeRegistration };
  };
  return {
    JoinConfiguration: lasting(JoinConfiguration),
    InitConfiguration: lasting(InitConfiguration),
    NodebootConfiguration: own,
    ...others,
  };
}
