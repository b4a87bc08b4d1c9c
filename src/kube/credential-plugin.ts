// The `exec` of a kubeconfig's user: a program that prints an ExecCredential.
import { dirname, resolve } from 'node:path';
import * as z from 'zod/mini';
import type { Exec, ExecResult } from '../host/exec.ts';
import { matchesKey, parseCertificates } from '../pki/inspect.ts';
import type { Access, CredentialPlugin } from '../pki/kubeconfig.ts';
import { parseJson, toBase64 } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { timedOut } from '../support/waiting.ts';
import { parseYamlFields } from '../support/yaml.ts';

export interface Credentials extends Pick<Access, 'token' | 'certificate' | 'key'> {
  expiresAt: number;
}

const V1 = 'client.authentication.k8s.io/v1';

const SETTINGS = z.object({
  apiVersion: z.enum([V1, `${V1}beta1`]),
  command: z.string().check(z.minLength(1)),
  args: z.nullish(z.array(z.string())),
  env: z.nullish(z.array(z.object({ name: z.string(), value: z.nullish(z.string()) }))),
  installHint: z.nullish(z.string()),
  provideClusterInfo: z.nullish(z.boolean()),
  interactiveMode: z.nullish(z.enum(['', 'Never', 'IfAvailable', 'Always'])),
});

const OUTPUT = z.object({
  apiVersion: z.string(),
  kind: z.optional(z.literal('ExecCredential')),
  status: z.object({
    token: z.nullish(z.string().check(z.regex(/^[ -~]*$/))),
    clientCertificateData: z.nullish(z.string()),
    clientKeyData: z.nullish(z.string()),
    expirationTimestamp: z.nullish(z.iso.datetime({ offset: true })),
  }),
});

/** Runs the plugin, for as long as the signal lets it: a person may be logging in. */
export async function runPlugin(
  exec: Exec,
  access: Access,
  plugin: CredentialPlugin,
  signal?: AbortSignal,
): Promise<Credentials> {
  const { apiVersion, command, args, env, installHint, provideClusterInfo, interactiveMode } = settingsOf(plugin);
  const failed = (what: string, hint = `See that 'kubectl --kubeconfig ${plugin.kubeconfig} version' works.`): Error =>
    new NodebootError(
      'CREDENTIALS_INVALID',
      `The credential plugin ${excerpt(command)} of ${plugin.kubeconfig} ${what}`,
      hint,
    );

  const interactive = interactiveMode !== 'Never' && exec.hasTerminal();
  if (interactiveMode === 'Always' && !interactive) throw failed('needs a terminal', 'Run this command in one.');
  const program = command.includes('/') ? resolve(dirname(plugin.kubeconfig), command) : await exec.which(command);
  const install = excerpt(installHint || 'Install it, or correct the command in that file.', 1000);
  if (!program) throw failed('is not installed', install);

  const spec = { interactive, ...(provideClusterInfo && { cluster: clusterInfoOf(access, plugin) }) };
  const variables = {
    ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value ?? ''])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
  };
  const result = await exec.run(program, args ?? [], { env: variables, cwd: '.', interactive, signal, timeoutMs: 0 });
  if (signal?.aborted && !timedOut(signal)) throw signal.reason;
  if (result.startError) throw failed(`cannot be started: ${result.startError}`, install);
  if (result.exitCode === undefined) throw failed('was ended before it finished');
  if (result.exitCode !== 0) throw failed(`exited with code ${result.exitCode}${maskedErrorLine(result)}`);

  const output = OUTPUT.safeParse(parseJson(result.stdout) ?? parseYamlFields(result.stdout));
  if (!output.success)
    throw failed(`printed no valid ExecCredential${invalidField(output.error)}${maskedErrorLine(result)}`);
  if (output.data.apiVersion !== apiVersion) throw failed(`did not answer in ${apiVersion}`);
  const { token, clientCertificateData: certificate, clientKeyData: key, expirationTimestamp } = output.data.status;
  if (!token && !certificate && !key) throw failed('gave neither a token nor a certificate');
  const [leaf] = parseCertificates(certificate ?? '');
  if ((certificate || key) && !(leaf && matchesKey(leaf, key ?? ''))) throw failed('gave no certificate with its key');
  const expiresAt = expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity;
  return { token: token || undefined, certificate: certificate || undefined, key: key || undefined, expiresAt };
}

function settingsOf({ kubeconfig, settings }: CredentialPlugin): z.infer<typeof SETTINGS> {
  const { data, error } = SETTINGS.safeParse(settings);
  if (data && (data.interactiveMode || data.apiVersion !== V1)) return data;
  throw new NodebootError(
    'CREDENTIALS_INVALID',
    `The "exec" of the user in ${kubeconfig} is not valid${error ? invalidField(error) : ' (see interactiveMode)'}`,
    `It needs a command, and the apiVersion ${V1}beta1, or ${V1} with an interactiveMode of Never, IfAvailable or Always.`,
  );
}

/** Names the field and never its value. */
const invalidField = ({ issues: [issue] }: z.core.$ZodError): string =>
  issue?.path.length ? ` (see ${issue.path.join('.')})` : '';

const clusterInfoOf = ({ server, serverName, insecure, ca }: Access, { clusterConfig }: CredentialPlugin): object => ({
  server,
  'tls-server-name': serverName,
  'insecure-skip-tls-verify': insecure || undefined,
  'certificate-authority-data': ca && toBase64(ca),
  config: clusterConfig,
});

/** The last line of stderr, without any long word that is in the output too, as under `set -x`. */
function maskedErrorLine({ stdout, stderr }: ExecResult): string {
  const line = stderr.trim().split('\n').at(-1)!.slice(0, 65_536);
  const masked = line.replaceAll(/(?<!\\)[\w+/.~-]{8,}/g, (word) => (stdout.includes(word) ? '<redacted>' : word));
  return masked && `: ${excerpt(masked)}`;
}
