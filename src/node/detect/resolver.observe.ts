import type { Host } from '../../host/host.ts';
import type { Detected } from '../../kubelet/facts.ts';
import { isLoopback } from '../../support/address.ts';
import { type Fact, fail, warn } from '../../support/findings.ts';
import { DEFAULT_RESOLV_CONF, RESOLVED_RESOLV_CONF } from '../../support/paths.ts';

const CHECK = 'ResolvConf';

/** Where local caching resolvers keep the servers that they forward to. */
const UPSTREAM_FILES = [
  RESOLVED_RESOLV_CONF,
  '/run/NetworkManager/no-stub-resolv.conf',
  '/run/dnsmasq/resolv.conf',
  '/run/resolvconf/resolv.conf',
];

type Resolver = Detected<'systemdResolved' | 'resolvConf'>;

/** The resolver file for pods. A loopback server is the pod's own loopback, and makes CoreDNS forward to itself. */
export async function detectResolver(host: Host, given: Fact | undefined): Promise<Resolver> {
  const initSystem = await host.initSystem();
  const status =
    initSystem?.kind === 'systemd' ? await initSystem.status('systemd-resolved').catch(() => undefined) : undefined;
  const systemdResolved = { value: status?.active ?? false, source: status ? 'systemctl' : 'systemd is not running' };
  const resolvConf = given ?? (await chooseFile(host, systemdResolved.value));
  const facts = { systemdResolved, resolvConf };
  if (resolvConf.value === '') return { facts, findings: [] };

  const servers = await nameserversOf(host, resolvConf.value);
  const hint = 'Name a file that lists real DNS servers with --resolv-conf.';
  if (!servers)
    return { facts, findings: [fail(CHECK, `${resolvConf.value} does not exist, so no pod would start`, hint)] };
  const loopback = servers.find(isLoopback);
  return { facts, findings: loopback ? [warn(CHECK, `${resolvConf.value} would send pods to ${loopback}`, hint)] : [] };
}

async function chooseFile(host: Host, resolvedIsActive: boolean): Promise<Fact> {
  if (resolvedIsActive) return { value: RESOLVED_RESOLV_CONF, source: 'systemd-resolved is active' };
  const loopback = (await nameserversOf(host, DEFAULT_RESOLV_CONF))?.find(isLoopback);
  for (const path of loopback ? UPSTREAM_FILES : []) {
    const servers = (await nameserversOf(host, path)) ?? [];
    if (servers.length > 0 && !servers.some(isLoopback))
      return { value: path, source: `${DEFAULT_RESOLV_CONF} names ${loopback}` };
  }
  return { value: DEFAULT_RESOLV_CONF, source: 'systemd-resolved is not active' };
}

async function nameserversOf({ files }: Host, path: string): Promise<string[] | undefined> {
  const text = await files.read(path);
  return text === undefined
    ? undefined
    : [...text.matchAll(/^[ \t]*nameserver[ \t]+([^\s%#;]+)/gm)].map(([, server = '']) => server);
}
