// Where an image comes from, and what each of those servers is given.
import { type Config, originOf } from '../../config/config.ts';
import { invalidConfig } from '../../config/problems.ts';
import { hostOf, isLoopback } from '../../support/address.ts';
import { toBase64 } from '../../support/data.ts';

export interface Login {
  username: string;
  password: string;
}

/** The field `registries`, with the files that it names read. */
export type Registries = Record<string, { mirrors?: string[]; ca?: string; login?: Login }>;

/** A registry or a mirror, with the CA and the login of its own host. */
export interface Endpoint {
  /** Its key in `registries`. */
  host: string;
  origin: string;
  /** The path that a repository's name follows. */
  root: string;
  ca?: string;
  login?: Login;
}

export const ANY_REGISTRY = '*';
const DOCKER_HUB = 'https://registry-1.docker.io';

/** In the order in which they are tried, before the registry itself. */
export const mirrorsOf = (registries: Registries, registry: string): Endpoint[] =>
  (registries[registry]?.mirrors ?? registries[ANY_REGISTRY]?.mirrors ?? []).map((url) => {
    const { origin, pathname } = new URL(url);
    const host = keyOf(registries, url);
    const { ca, login } = registries[host] ?? {};
    const root = /\/v2(\/|$)/.test(pathname) ? pathname : `/v2${pathname.replace(/\/$/, '')}`;
    return { host, origin, root, ca: origin.startsWith('https:') ? ca : undefined, login };
  });

export function upstreamOf(registries: Registries, host: string): Endpoint {
  const { ca, login } = registries[host] ?? {};
  return { host, origin: host === 'docker.io' ? DOCKER_HUB : `https://${host}`, root: '/v2', ca, login };
}

/** The servers that may be asked for an image and have a login, in order. */
export const loginsFor = (registries: Registries, image: string): Endpoint[] =>
  [...mirrorsOf(registries, registryOf(image)), upstreamOf(registries, registryOf(image))].filter(({ login }) => login);

export function registryOf(image: string): string {
  const [first = '', ...rest] = image.split('/');
  const isHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  return isHost && first !== 'index.docker.io' ? first : 'docker.io';
}

export const encodeLogin = ({ username, password }: Login): string => toBase64(`${username}:${password}`);

/** Whether others on the network can read what is sent there. */
export const isExposed = (url: string): boolean =>
  url.startsWith('http:') && hostOf(url) !== 'localhost' && !isLoopback(hostOf(url));

/** A URL leaves out its usual port, and a key may have it. */
function keyOf(entries: object, url: string): string {
  const { origin, host, protocol } = new URL(url);
  const withPort = `${host}:${protocol === 'https:' ? 443 : 80}`;
  return origin === DOCKER_HUB ? 'docker.io' : withPort in entries ? withPort : host;
}

/** Throws for what is wrong across the fields of the merged config. */
export function checkRegistries(config: Config): void {
  const entries = config.documents.NodebootConfiguration?.registries ?? {};
  const problems = Object.entries(entries).flatMap(([host, { mirrors = [], ...own }]) => {
    const { ca, caFile, username, password, passwordFile } = own;
    const exposed = mirrors.find((url) => isExposed(url) && entries[keyOf(entries, url)]?.username);
    const causes = [
      host === ANY_REGISTRY &&
        Object.values(own).some(Boolean) &&
        "expected only mirrors; a CA or a login goes in the entry of its server's host",
      ca && caFile && 'expected ca or caFile, and found both',
      password && passwordFile && 'expected password or passwordFile, and found both',
      (password ?? passwordFile) && !username && 'expected a username with the password',
      exposed && `the login for the mirror ${exposed} would be sent without TLS; use https://`,
    ];
    return causes.flatMap((cause) => (cause ? `${placeOf(config, host)}: ${cause}` : []));
  });
  if (problems.length > 0) throw invalidConfig(problems);
}

/** The file, the line and the name of an entry, for a message. */
export const placeOf = (config: Config, host: string, ...field: string[]): string =>
  `${originOf(config, 'NodebootConfiguration', 'registries', host, ...field)}: ${['registries', host, ...field].join('.')}`;
