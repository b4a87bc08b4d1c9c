// Readers, as in values.ts, for the values that describe a cluster.
import { resolve } from 'node:path';
import { splitList } from '../kubelet/flag.ts';
import { familyOf, isAddress, isCidr } from '../support/address.ts';
import { formatTime, parseDuration } from '../support/duration.ts';
import { quoted } from '../support/text.ts';
import { BadValue, readAbsolutePath, readDuration, readEndpoint } from './values.ts';

function matching(pattern: RegExp, expected: string): (text: string) => string {
  return (text) => {
    if (pattern.test(text.trim())) return text.trim();
    throw new BadValue(`expected ${expected}; found ${quoted(text)}`);
  };
}

export const readKubernetesVersion = matching(
  /^(v?1\.\d+\.\d+([-+][\w.+-]{1,100})?|(stable|latest)(-1(\.\d+)?)?)$/,
  "a whole version such as 1.34.3, a label such as stable-1.34, or nothing for the kubelet's own",
);

export const readWholeVersion = matching(/^v?1\.\d+\.\d+([-+][\w.+-]{1,100})?$/, 'a whole version such as 1.34.3');

export const readMaxUnavailable = matching(
  /^([1-9]\d{0,5}|(100|[1-9]\d?)%)$/,
  'a number of nodes from 1, or a share from 1% to 100%',
);

// An unset variable in a script must not widen a rollout to every node.
export const readSelector = matching(/^[\w!(][\w./=!,() <>-]{0,2000}$/, 'a label selector, such as pool=gpu');

export const readRepository = matching(
  /^(?!.*\/\/)[\w[][\w.:/[\]-]*(?<!\/)$/,
  'a registry and path, such as registry.example/k8s',
);

export const readImageTag = matching(/^\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?$/, 'an image tag, such as v1.12.1');

export const readDomain = matching(
  /^(?!.{254})[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/,
  'a DNS name in lower case',
);

export const readTokenGroup = matching(
  /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/,
  'a group that begins with system:bootstrappers:',
);

export function readSan(text: string): string {
  const name = text.trim();
  if (isAddress(name) || /^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$/i.test(name)) return name;
  throw new BadValue(`expected an IP address or a DNS name, without a port; found ${quoted(text)}`);
}

export function readSubnets(text: string): string {
  const subnets = splitList(text);
  const families = new Set(subnets.map(familyOf));
  if (subnets.length > 0 && subnets.every(isCidr) && families.size === subnets.length) return subnets.join(',');
  throw new BadValue(`expected a CIDR, or one for each IP family with a comma between; found ${quoted(text)}`);
}

/** HOST or HOST:PORT. Without a port it stands for that of each node's API server. */
export function readControlPlaneEndpoint(text: string): string {
  const endpoint = readEndpoint(text);
  const hasPort = !isAddress(text.trim()) && /:\d+\/?$/.test(text.trim());
  return hasPort ? endpoint : endpoint.replace(/^\[|\]?:\d+$/g, '');
}

export function readEtcdUrl(text: string): string {
  if (/^https?:\/\/[^\s,]+$/.test(text.trim()) && URL.canParse(text.trim())) return text.trim();
  throw new BadValue(`expected a URL such as https://10.0.0.1:2379; found ${quoted(text)}`);
}

/** A folder whose content `reset` removes, which the root therefore cannot be. */
export function readOwnFolder(text: string): string {
  const folder = resolve(readAbsolutePath(text));
  if (folder !== '/') return folder;
  throw new BadValue('expected a folder of its own, not /');
}

export function readLifetime(text: string): string {
  if (parseDuration(readDuration(text)) !== 0) return text.trim();
  throw new BadValue('expected a duration above zero, such as 8760h');
}

export function readTime(text: string): string {
  if (/^\d{4}-\d\d-\d\dT.*(Z|[-+]\d\d:\d\d)$/.test(text) && Date.parse(text)) return formatTime(Date.parse(text));
  throw new BadValue(`expected a time such as 2030-01-31T12:00:00Z; found ${quoted(text)}`);
}

export function readCertificateKey(text: string): string {
  if (/^[0-9a-f]{64}$/i.test(text.trim())) return text.trim().toLowerCase();
  throw new BadValue(
    `expected the 64 hex digits of 'nodeboot certs certificate-key'; found ${text.trim().length} characters`,
  );
}
