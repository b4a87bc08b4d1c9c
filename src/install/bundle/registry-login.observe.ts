// How a registry is given a login.
import type { Run } from '../../engine/run.ts';
import type { Endpoint } from '../../runtime/registries/registries.ts';
import { dig, digString, isFields, parseJson } from '../../support/data.ts';
import { type Download, downloadWhole } from '../download.ts';
import type { ImageReference } from './image-reference.ts';

interface Login {
  /** The user's name and password, as a header. */
  basic?: string;
  /** In place of them, as `az acr login` stores it. */
  refreshToken?: string;
}

export type Server = Pick<Endpoint, 'origin' | 'root' | 'ca'> & Login;

const MAX_TOKEN_BYTES = 2 ** 20;

/** Answers a registry's challenges. */
export function authorizer(run: Run, server: Server, repository: string): Download['authorize'] {
  const { origin: base, ca, basic, refreshToken } = server;
  let current: string | undefined;
  return async (challenge) => {
    if (challenge === undefined) return current;
    if (!/^bearer /i.test(challenge)) return (current = basic);
    const parameter = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`, 'i').exec(challenge)?.[1] ?? '';
    const realm = parameter('realm');
    const isAsSecure = realm.startsWith('https://') || (realm.startsWith('http://') && base.startsWith('http://'));
    if (!isAsSecure || !URL.canParse(realm)) return undefined;
    const url = new URL(realm);
    if (parameter('service')) url.searchParams.set('service', parameter('service'));
    url.searchParams.set('scope', parameter('scope') || `repository:${repository}:pull`);
    const grant = refreshToken && { grant_type: 'refresh_token', refresh_token: refreshToken, client_id: 'nodeboot' };
    const request = grant
      ? { url: realm, form: new URLSearchParams({ ...Object.fromEntries(url.searchParams), ...grant }) }
      : { url: url.href, authorize: () => Promise.resolve(basic) };
    const reply = parseJson((await downloadWhole(run, { ...request, ca, limit: MAX_TOKEN_BYTES })).toString());
    const token = digString(reply, 'token') || digString(reply, 'access_token');
    return (current = token && /^[!-~]+$/.test(token) ? `Bearer ${token}` : undefined);
  };
}

/** What `docker login` has stored for a registry. Credential helpers are not run. */
export async function readLogin({ host, env }: Run, { registry }: ImageReference): Promise<Login> {
  const folder = env.DOCKER_CONFIG || (env.HOME && `${env.HOME}/.docker`);
  const text = folder && (await host.files.read(`${folder}/config.json`).catch(() => undefined));
  const logins = dig(parseJson(text ?? ''), 'auths');
  const hostOf = (key: string): string | undefined =>
    key.replace(/^https?:\/\/(index\.(?=docker\.io))?/, '').split('/')[0];
  const [, login] = Object.entries(isFields(logins) ? logins : {}).find(([key]) => hostOf(key) === registry) ?? [];
  const encoded = digString(login, 'auth');
  const basic = encoded && /^[\w+/=-]+$/.test(encoded) ? `Basic ${encoded}` : undefined;
  return { basic, refreshToken: digString(login, 'identitytoken') };
}
