import type { Config } from '../../config/config.ts';
import { MAX_CONFIG_BYTES, decodeText } from '../../config/decode.ts';
import { invalidConfig } from '../../config/problems.ts';
import type { Run } from '../../engine/run.ts';
import { parseCertificates } from '../../pki/inspect.ts';
import { compareText, dig } from '../../support/data.ts';
import { type Registries, checkRegistries, placeOf } from './registries.ts';

interface Sources {
  /** What the host had. It stands in for a password or a file that is gone. */
  kept?: Registries;
  /** The machines that boot from it get their passwords later. */
  isImage?: boolean;
}

/** The config's registries, with their CAs and passwords read. */
export async function resolveRegistries(run: Run, config: Config, sources: Sources = {}): Promise<Registries> {
  checkRegistries(config);
  const resolved: Registries = {};
  const entries = Object.entries(config.documents.NodebootConfiguration?.registries ?? {});
  // In the order of state.json, so that the files are the same whether that or a config gives the entries.
  for (const [host, entry] of entries.sort(([a], [b]) => compareText(a, b))) {
    const { mirrors, caFile, username, passwordFile } = entry;
    const kept = sources.kept?.[host];

    const pem = caFile ? ((await readText(run, caFile)) ?? kept?.ca) : entry.ca;
    // The file may hold a key too.
    const ca = parseCertificates(pem ?? '').join('') || undefined;
    if (caFile && !ca)
      lacks(run, config, host, 'caFile', `${caFile} ${pem === undefined ? 'does not exist' : 'holds no certificate'}`);

    const given = passwordFile ? (await readText(run, passwordFile))?.replace(/\r?\n$/, '') : entry.password;
    const password = given || (kept?.login?.username === username ? kept?.login?.password : undefined);
    if (username && !password && !sources.isImage) {
      const cause = passwordFile ? `${passwordFile} is missing or empty` : 'expected a password or a passwordFile too';
      lacks(run, config, host, passwordFile ? 'passwordFile' : 'username', cause);
    }
    resolved[host] = { mirrors, ca, login: username && password ? { username, password } : undefined };
  }
  return resolved;
}

/** With --root, the file may be in the image or on this machine. */
async function readText({ host: { target, files } }: Run, path: string): Promise<string | undefined> {
  const limit = MAX_CONFIG_BYTES + 1;
  const bytes = (await target.readBytes(path, limit)) ?? (await files.readBytes(path, limit));
  return bytes && decodeText(path, bytes);
}

/** A node that is restored on a new machine has only its stored options, and the restore must go on. */
function lacks({ reporter }: Run, config: Config, host: string, field: string, cause: string): void {
  const problem = `${placeOf(config, host, field)}: ${cause}`;
  const layer = config.layers.findLast(({ data }) => dig(data, 'registries', host, field) !== undefined);
  if (layer?.keptIn !== 'state') throw invalidConfig([problem]);
  reporter.warn(`${problem}. Images are pulled without it until a config gives it.`, 'SETTING_DROPPED');
}
