import type { Config } from '../config/config.ts';
import { MAX_CONFIG_BYTES } from '../config/decode.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { withoutSecrets } from '../config/print.ts';
import { filesBelow } from '../host/files-below.ts';
import type { Files } from '../host/files.ts';
import { type Finding, fail, pass } from '../support/findings.ts';
import * as paths from '../support/paths.ts';
import { maskSecrets } from '../support/secrets.ts';

const CREDENTIAL = /\/(admin|super-admin|(bootstrap-)?kubelet|controller-manager|scheduler)\.conf$|\.key$/;
const GIVE_AT_BOOT = "Take it out, and give it to each machine as it boots: see 'nodeboot user-data'.";
const RESET = "Run 'nodeboot reset', or build the image on a host that has never been a node.";

/** Finds what every machine that boots from this image would share: credentials, a token, or a node's name. */
export async function checkAnonymous(files: Files, config: Config): Promise<Finding[]> {
  const findings = [
    ...(await credentials(files)),
    ...(await tokens(files, config)),
    ...(await logins(files, config)),
    ...(await names(files, config)),
  ];
  return findings.length > 0 ? findings : [pass('Identity', 'No credentials, token or node name')];
}

async function credentials(files: Files): Promise<Finding[]> {
  const kubernetes = await filesBelow(files, paths.KUBERNETES_FOLDER);
  const found = [
    ...kubernetes.filter((path) => CREDENTIAL.test(path)),
    ...(await filesBelow(files, paths.KUBELET_PKI_FOLDER)).filter((path) => /\.(key|pem)$/.test(path)),
    ...((await files.stat('/var/lib/etcd/member')) ? ['/var/lib/etcd/member'] : []),
  ];
  return found.length > 0 ? [fail('Credentials', `It holds ${found.join(', ')}`, RESET)] : [];
}

async function tokens(files: Files, { documents, overrides }: Config): Promise<Finding[]> {
  const discoveryFile = documents.JoinConfiguration?.discovery?.file?.kubeConfigPath;
  const instances = await files.list('/var/lib/cloud/instances');
  const candidates = [
    ...(await filesBelow(files, '/etc/nodeboot')),
    documents.NodebootConfiguration?.tokenFile,
    discoveryFile,
    '/etc/default/nodeboot',
    ...instances.map((id) => `/var/lib/cloud/instances/${id}/user-data.txt`),
  ].filter((path): path is string => path?.startsWith('/') === true);

  const found: string[] = [];
  for (const path of new Set(candidates)) {
    const text = (await files.readBytes(path, MAX_CONFIG_BYTES))?.toString() ?? '';
    const masked = maskSecrets(text);
    // A kubeconfig has many kinds of credential. Elsewhere, only a bootstrap token is nodeboot's business.
    if (path === discoveryFile ? masked !== text : masked.includes('.<redacted>')) found.push(path);
  }
  const { NodebootConfiguration, ...others } = documents;
  const hasSecret = JSON.stringify(withoutSecrets(others, '')) !== JSON.stringify(withoutSecrets(others));
  // Only a config that was read from /etc/nodeboot has overrides, and only that one is part of the image.
  if (found.length === 0 && overrides && hasSecret) found.push('the config in /etc/nodeboot');
  return found.map((place) => fail('Token', `A token or key is in ${place}`, GIVE_AT_BOOT));
}

/** A config that is no part of the image may have passwords, for bake's own pulls. */
async function logins(files: Files, { documents }: Config): Promise<Finding[]> {
  const entries = Object.values(documents.NodebootConfiguration?.registries ?? {});
  const found: string[] = [];
  for (const path of new Set([paths.REGISTRIES_FILE, ...entries.flatMap(({ passwordFile }) => passwordFile ?? [])]))
    if (await files.stat(path)) found.push(path);
  for (const path of await filesBelow(files, paths.CONFIG_ROOT)) {
    const text = (await files.readBytes(path, MAX_CONFIG_BYTES))?.toString() ?? '';
    if (/\bregistries["']?\s*:[^]*\bpassword["']?\s*:/.test(text.replaceAll(/^\s*#.*/gm, ''))) found.push(path);
  }
  return found.map((path) => fail('RegistryLogin', `A registry's password is in ${path}`, GIVE_AT_BOOT));
}

async function names(files: Files, config: Config): Promise<Finding[]> {
  const findings: Finding[] = [];
  const given = nodeSpecOf(config).given.nodeName;
  if (given && config.overrides) {
    const hint = 'Leave it out, and each node takes its hostname.';
    findings.push(fail('NodeName', `${given.source} would name every node ${given.value}`, hint));
  }
  for (const path of [paths.STATE_FILE, paths.KUBELET_ENV_FILE]) {
    if (await files.lstat(path)) return [...findings, fail('NodeName', `${path} describes a node`, RESET)];
  }
  return findings;
}
