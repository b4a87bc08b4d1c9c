import { collectFiles } from '../../backup/files.observe.ts';
import type { Run } from '../../engine/run.ts';
import { filesBelow } from '../../host/files-below.ts';
import { readRegistriesRecord } from '../../runtime/registries/record.ts';
import { encodeLogin } from '../../runtime/registries/registries.ts';
import { NodebootError, allow, messageOf } from '../../support/errors.ts';
import { BOOTSTRAP_KUBECONFIG, KUBELET_KUBECONFIG, KUBELET_PKI_FOLDER } from '../../support/paths.ts';
import { findSecrets, redactor } from '../../support/redaction.ts';
import { silentReporter } from '../../support/reporter.ts';
import { TimedOut, untilAborted, withDeadline } from '../../support/waiting.ts';

/** One file of a support bundle. */
export interface Item {
  name: string;
  /** A secret that it holds is sought in all others too. */
  isConfig?: boolean;
  /** Text, or else what is written as JSON. Undefined for nothing. */
  read(run: Run): Promise<string | object | undefined>;
}

/** Of a longer one, the end is kept. */
export const MAX_ITEM_BYTES = 2 ** 20;

export interface Contents {
  texts: Record<string, string>;
  /** What could not be had, and why. */
  missing: Record<string, string>;
}

/** Reads the items side by side, and hides every known secret in them. */
export async function readItems(run: Run, items: Item[], waitMs: number, certificatesDir: string): Promise<Contents> {
  const read = async (item: Item): Promise<Item & { text?: string; failure?: string }> => {
    try {
      const value = await withDeadline(run.signal, waitMs, (signal) =>
        untilAborted(item.read({ ...run, signal }), signal),
      );
      return { ...item, text: value && asText(value) };
    } catch (error) {
      return { ...item, failure: error instanceof TimedOut ? 'No answer in time' : messageOf(error) };
    }
  };
  const outcomes = await Promise.all(items.map(read));
  run.signal.throwIfAborted();
  const ofConfigs = outcomes.flatMap(({ isConfig, text = '' }) => (isConfig ? findSecrets(text) : []));
  const redact = redactor([...(await readKnownSecrets(run, certificatesDir)), ...ofConfigs]);
  const contents: Contents = { texts: {}, missing: {} };
  for (const { name, text, failure } of outcomes) {
    if (text !== undefined) contents.texts[name] = redact(endOf(text));
    if (failure !== undefined) contents.missing[name] = redact(failure);
  }
  return contents;
}

export const asText = (value: string | object): string =>
  typeof value === 'string' ? value : `${JSON.stringify(value, undefined, 2)}\n`;

/** It begins with a whole line, so that no secret is cut off from the name that gives it away. */
const endOf = (text: string): string =>
  text.length > MAX_ITEM_BYTES ? text.slice(text.indexOf('\n', text.length - MAX_ITEM_BYTES) + 1 || text.length) : text;

/** The secrets in files that a bundle never holds, since a log may quote one where nothing shows what it is. */
async function readKnownSecrets(run: Run, certificatesDir: string): Promise<string[]> {
  const { target } = run.host;
  const unreadable = allow((error) => error instanceof NodebootError);
  const ofControlPlane = await collectFiles({ ...run, reporter: silentReporter }, certificatesDir).catch(unreadable);
  const ofKubelet = (await filesBelow(target, KUBELET_PKI_FOLDER).catch(unreadable)) ?? [];
  const paths = [...ofKubelet, KUBELET_KUBECONFIG, BOOTSTRAP_KUBECONFIG];
  const texts = await Promise.all(paths.map((path) => target.read(path).catch(unreadable)));
  // A file of static tokens has one at the start of each line.
  const tokens = ofControlPlane?.flatMap(({ path, content }) =>
    path.endsWith('.csv') ? (content.match(/^[^,\n]+(?=,)/gm) ?? []) : [],
  );
  const proxies = Object.entries(run.env).flatMap(([name, value]) =>
    /_proxy$|token$/i.test(name) ? `${name}=${value}` : [],
  );
  const all = [...(ofControlPlane ?? []).map(({ content }) => content), ...texts, ...proxies];
  const { registries = {} } = (await readRegistriesRecord(target).catch(unreadable)) ?? {};
  const logins = Object.values(registries).flatMap(({ login }) => (login ? [login.password, encodeLogin(login)] : []));
  return [...all.flatMap((text) => findSecrets(text ?? '')), ...(tokens ?? []), ...logins];
}
