import { stringify } from 'smol-toml';
import type { DesiredFile } from '../../engine/files.ts';
import { MARK, OWN_HOSTS_FOLDER } from './places.ts';
import { ANY_REGISTRY, type Endpoint, type Registries, encodeLogin, mirrorsOf, upstreamOf } from './registries.ts';

/** containerd's files for the registries. Each comes after those that it names. */
export function hostsFiles(registries: Registries, folder: string): DesiredFile[] {
  const entries = Object.entries(registries);
  return [
    ...entries.flatMap(([host, { ca }]) => (ca ? { path: caPath(host), content: ca } : [])),
    ...entries.flatMap(([host]) => {
      const name = host === ANY_REGISTRY ? '_default' : host;
      const own = `${OWN_HOSTS_FOLDER}/${name}`;
      return [hostsFile(`${own}/hosts.toml`, registries, host), { path: `${folder}/${name}`, linkTo: own }];
    }),
  ];
}

const caPath = (host: string): string => `${OWN_HOSTS_FOLDER}/${host}/ca.crt`;

/** Without `server`, the settings at the top are for the registry itself. containerd 1.7 needs `host`, even if empty. */
function hostsFile(path: string, registries: Registries, registry: string): DesiredFile {
  const upstream = upstreamOf(registries, registry);
  const mirrors = mirrorsOf(registries, registry);
  const tables = mirrors.map((mirror): [string, object] => [
    mirror.origin + mirror.root,
    { capabilities: ['pull', 'resolve'], ...(mirror.root !== '/v2' && { override_path: true }), ...access(mirror) },
  ]);
  const content = `${MARK}${stringify({ ...access(upstream), host: Object.fromEntries(tables) }).trim()}\n`;
  return { path, content, secret: [upstream, ...mirrors].some(({ login }) => login) };
}

/** The format has no key for a login. A header goes to one host, also for the pause image and for a mirror. */
const access = ({ host, ca, login }: Endpoint): object => ({
  ...(ca && { ca: caPath(host) }),
  ...(login && { header: { Authorization: `Basic ${encodeLogin(login)}` } }),
});
