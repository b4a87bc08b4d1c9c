// The values that several kinds of document share. Each reader gives the clean value, or throws `BadValue`.
import { isAbsolute } from 'node:path';
import { valueProblem } from '../kubelet/env-file.render.ts';
import { splitList } from '../kubelet/flag.ts';
import { OLDEST_MINOR, minorOf, parseVersion } from '../kubelet/version.ts';
import { familyOf, isAddress, isCidr, joinHostPort } from '../support/address.ts';
import { parseDuration } from '../support/duration.ts';
import { quoted } from '../support/text.ts';

export class BadValue extends Error {}

export function refuseIf(problem: string | undefined): void {
  if (problem) throw new BadValue(problem);
}

export function readToken(text: string): string {
  const token = text.trim();
  if (/^[a-z0-9]{6}\.[a-z0-9]{16}$/.test(token)) return token;
  // A mistyped token is still nearly a secret, so only its shape is described.
  const found = token.length === 23 ? 'other characters' : `${token.length} characters`;
  throw new BadValue(`expected a token of 6 characters, a dot and 16 characters, all a-z or 0-9; found ${found}`);
}

export function readPin(text: string): string {
  const pin = text.trim().toLowerCase();
  if (/^sha256:[0-9a-f]{64}$/.test(pin)) return pin;
  const digits = /^sha256:([0-9a-f]*)$/.exec(pin)?.[1]?.length;
  const found = digits === undefined ? 'something else' : `${digits} digits${digits < 64 ? ', so it is cut off' : ''}`;
  throw new BadValue(`expected a CA pin of "sha256:" and 64 hex digits; found ${found}`);
}

/** HOST:PORT, where the port is 6443 unless it is given. */
export function readEndpoint(text: string): string {
  const bare = text.trim().replace(/^https:\/\/|\/$/g, '');
  // Taken for a host's name, a token would be sent to the DNS server.
  if (/^[a-z0-9]{6}\.[a-z0-9]{16}$/.test(bare))
    throw new BadValue('expected HOST:PORT, and found a token; pass it with --token');
  const [, host, port = '6443'] = /^([\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?$/i.exec(bare) ?? [];
  if (host && Number(port) > 0 && URL.canParse(`https://${host}:${port}`)) return `${host.toLowerCase()}:${port}`;
  if (isAddress(bare)) return joinHostPort(bare, 6443);
  throw new BadValue(`expected HOST:PORT, such as 10.0.0.1:6443 or [fd00::1]:6443; found ${quoted(text)}`);
}

const MAX_ENDPOINTS = 16;

/** One endpoint, or several with commas between. */
export function readEndpoints(text: string): string {
  const items = text.split(',', MAX_ENDPOINTS + 1);
  refuseIf(items.length > MAX_ENDPOINTS ? `expected at most ${MAX_ENDPOINTS} addresses` : undefined);
  return [...new Set(items.map(readEndpoint))].join(',');
}

export function readCriSocket(text: string): string {
  const socket = readLine(text).trim();
  if (socket.startsWith('/')) return `unix://${socket}`;
  if (socket.startsWith('unix:///')) return socket;
  const meant = socket.startsWith('unix:')
    ? socket.replace(/^unix:\/*/, 'unix:///')
    : 'unix:///run/containerd/containerd.sock';
  throw new BadValue(
    `expected unix:// and an absolute path, three slashes in all, such as ${meant}; found ${quoted(text)}`,
  );
}

export function readKubeletVersion(text: string): string {
  const version = /^v?1\.\d+(\.\d+([-+].*)?)?$/.test(text.trim()) ? parseVersion(text.trim()) : undefined;
  if (version && minorOf(version) >= OLDEST_MINOR) return version;
  throw new BadValue(`expected a version from 1.${OLDEST_MINOR} on, such as 1.34.3; found ${quoted(text)}`);
}

/** The version of a release, without its `v`. */
export function readReleaseVersion(text: string): string {
  const version = /^v?(\d+\.\d+\.\d+(-[\w.-]{1,100})?)$/.exec(text.trim())?.[1];
  if (version) return version;
  throw new BadValue(`expected a whole version, such as 1.2.3; found ${quoted(text)}`);
}

export function readSha256(text: string): string {
  const hex = text
    .trim()
    .toLowerCase()
    .replace(/^sha256:/, '');
  if (/^[\da-f]{64}$/.test(hex)) return hex;
  throw new BadValue(`expected the 64 hex digits of a SHA-256 checksum; found ${quoted(text)}`);
}

// A URL may hold a password, so a bad one is not quoted.
const isHttpUrl = (text: string): boolean => /^https?:\/\/\S+$/i.test(text) && URL.canParse(text);

export function readMirror(text: string): string {
  if (isHttpUrl(text.trim()) && !/[?#]/.test(text)) return new URL(text).href.replace(/\/+$/, '');
  throw new BadValue('expected an http:// or https:// URL with no query, such as https://mirror.example/files');
}

export function readBundleLocation(text: string): string {
  if (isHttpUrl(text.trim())) return new URL(text).href;
  if (isAbsolute(readLine(text))) return text;
  throw new BadValue('expected an absolute path, or an http:// or https:// URL');
}

export function readDuration(text: string): string {
  if (parseDuration(text.trim()) !== undefined) return text.trim();
  throw new BadValue(`expected a duration with its unit, such as 90s or 5m; found ${quoted(text)}`);
}

export function readAddress(text: string): string {
  if (isAddress(text.trim())) return text.trim();
  throw new BadValue(`expected an IP address; found ${quoted(text)}`);
}

export function readCidr(text: string): string {
  if (isCidr(text.trim())) return text.trim();
  throw new BadValue(`expected a CIDR, such as 10.0.0.0/16; found ${quoted(text)}`);
}

export function readPattern(text: string): string {
  try {
    return (new RegExp(text), text);
  } catch {
    throw new BadValue(`expected a regular expression; found ${quoted(text)}`);
  }
}

/** Addresses, CIDRs or interface names: at most one for each family. */
export function readNodeIp(text: string): string {
  const items = splitList(text);
  const literals = items.filter((item) => isAddress(item) || isCidr(item));
  const wellFormed = items.every((item) => literals.includes(item) || /^[a-z_][\w.@-]{0,14}$/i.test(item));
  const distinct = new Set(literals.map(familyOf)).size === literals.length;
  if (wellFormed && distinct && [1, 2].includes(items.length)) return items.join(',');
  throw new BadValue(
    `expected an address, CIDR or interface, or one for each IP family with a comma between; found ${quoted(text)}`,
  );
}

/** Text that can go into a kubelet flag. */
export function readLine(text: string): string {
  refuseIf(valueProblem(text));
  return text;
}

export function readAbsolutePath(text: string): string {
  if (isAbsolute(readLine(text))) return text;
  throw new BadValue(`expected an absolute path; found ${quoted(text)}`);
}

/** A file of this machine, and its absolute path on a node. */
export function readFilePair(text: string): string {
  if (/^.+:\/./.test(readLine(text))) return text;
  throw new BadValue(
    `expected LOCAL:REMOTE, such as policy.yaml:/etc/kubernetes/audit/policy.yaml; found ${quoted(text)}`,
  );
}

export function splitFilePair(pair: string): { source: string; path: string } {
  const [, source = '', path = ''] = /^(.+):(\/.*)$/.exec(pair) ?? [];
  return { source, path };
}

/** An empty path is how a kubelet is told to give pods no resolver of the host's. */
export const readResolvConf = (text: string): string => text && readAbsolutePath(text);

export const readChoice =
  <T extends string>(...choices: T[]) =>
  (text: string): T => {
    const choice = choices.find((known) => known === text.trim());
    if (choice !== undefined) return choice;
    throw new BadValue(`expected ${choices.join(' or ')}; found ${quoted(text)}`);
  };

export function readFlagName(text: string): string {
  const name = text.trim().replace(/^--?/, '').replaceAll('_', '-');
  if (/^[a-z0-9][a-z0-9.-]*$/i.test(name)) return name;
  throw new BadValue(`expected the name of a flag, such as max-pods; found ${quoted(text)}`);
}
