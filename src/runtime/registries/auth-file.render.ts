import { isDeepStrictEqual } from 'node:util';
import type { DesiredFile } from '../../engine/files.ts';
import { dig, isEmpty, isFields, parseJson } from '../../support/data.ts';
import { blocked } from './places.ts';
import { type Endpoint, encodeLogin } from './registries.ts';

// The programs that read the file pass over a field that they do not know.
const OWN = { writtenBy: 'nodeboot' };

/** A file in the format of Docker's config.json with these logins, and with all that others have put there. */
export function authFile(path: string, present: string | undefined, endpoints: Endpoint[]): DesiredFile[] {
  const logins = endpoints.flatMap(({ host, login }) => (login ? { host, auth: encodeLogin(login) } : []));
  const config = present?.trim() ? parseJson(present) : {};
  const before = dig(config, 'auths') ?? {};
  if (!isFields(config) || !isFields(before)) {
    if (logins.length === 0) return [];
    throw blocked(`${path} is not in the format of Docker's config.json`, 'Fix it, or move it away.');
  }

  const others = Object.entries(before).filter(([, entry]) => dig(entry, 'writtenBy') !== OWN.writtenBy);
  const auths = Object.fromEntries(others);
  for (const { host, auth } of logins) {
    const other = others.find(([key]) => hostOfKey(key) === host);
    if (!other) auths[host === 'docker.io' ? 'https://index.docker.io/v1/' : host] = { auth, ...OWN };
    else if (dig(other[1], 'auth') !== auth)
      throw blocked(`${path} already has another login for ${host}`, 'Take it out there, or out of `registries`.');
  }
  if (isDeepStrictEqual(auths, before))
    return present && logins.length > 0 ? [{ path, content: present, secret: true }] : [];
  if (isEmpty(auths) && Object.keys(config).length === 1) return [{ path, absent: true }];
  return [{ path, content: `${JSON.stringify({ ...config, auths }, undefined, 2)}\n`, secret: true }];
}

/** The key of a login for only some repositories keeps their path. */
const hostOfKey = (key: string): string =>
  key.replace(/^(https?:\/\/)?(index\.(?=docker\.io))?/, '').replace(/(\/v[12])?\/?$/, '');
