import * as z from 'zod/mini';
import { list, map, mapping, text } from '../../config/schemas/basics.ts';
import { BadValue, readAbsolutePath, refuseIf } from '../../config/values.ts';
import { parseCertificates } from '../../pki/inspect.ts';

/** Each file may give a part of an entry, so `checkRegistries` has the rules that span fields. */
export const registriesSchema = z.lazy(() =>
  map(
    mapping({
      mirrors: list(text(readMirrorUrl)),
      ca: text(readCa),
      caFile: text(readAbsolutePath),
      username: text(readUsername),
      password: text(readPassword),
      passwordFile: text(readAbsolutePath),
    }),
  ).check(
    z.superRefine((registries, context) => {
      for (const host of Object.keys(registries)) {
        const message = hostProblem(host);
        // A problem names its path, and this key may hold a password.
        if (message) context.addIssue({ code: 'custom', message, path: host.includes('@') ? [] : [host] });
      }
    }),
  ),
);

export const REGISTRIES_NOTES = {
  registries:
    'mirrors, CAs and logins for images, by the host of a registry or "*". An entry has mirrors, ca or caFile, username, and password or passwordFile',
};

const HOST = /^([a-z\d]([a-z\d.-]{0,240}[a-z\d])?|\[[\da-f:]+\])(:[1-9]\d{0,4})?$/;

function hostProblem(host: string): string | undefined {
  if (/^(index|registry-1)\.docker\.io$/.test(host)) return 'expected docker.io, which stands for this host too';
  if (host === '*' || (HOST.test(host) && URL.canParse(`https://${host}`))) return undefined;
  return 'expected "*" or a host in lower case, with no scheme, login or path, such as docker.io or registry.example:5000';
}

// A URL may hold a password, so a bad one is not quoted.
function readMirrorUrl(given: string): string {
  refuseIf(given.includes('@') ? "expected no login in a URL; put it in the entry of the mirror's host" : undefined);
  const url = /^https?:\/\/[^\s?#]+$/i.test(given) && URL.canParse(given) ? new URL(given) : undefined;
  if (url && HOST.test(url.host) && /^[\w./-]*$/.test(url.pathname)) return url.href.replace(/\/+$/, '');
  throw new BadValue('expected an https:// or http:// URL with no query, such as https://mirror.example');
}

function readCa(pem: string): string {
  refuseIf(pem.includes('PRIVATE KEY') ? 'expected only certificates, and found a private key' : undefined);
  if (parseCertificates(pem).length > 0) return pem;
  throw new BadValue('expected a certificate in PEM; for the path of a file, use caFile');
}

function readUsername(name: string): string {
  if (/^[^:\p{Cc}]+$/u.test(name)) return name;
  throw new BadValue('expected a name on one line, with no colon');
}

function readPassword(password: string): string {
  if (password) return password;
  throw new BadValue('expected a password, and found empty text');
}
