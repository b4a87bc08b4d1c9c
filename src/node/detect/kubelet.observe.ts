import { basename } from 'node:path';
import { lastErrorLine } from '../../host/exec.ts';
import type { Host } from '../../host/host.ts';
import { parseUnit } from '../../kubelet/command-line.ts';
import { isWrittenByNodeboot } from '../../kubelet/configuration.render.ts';
import type { Detected } from '../../kubelet/facts.ts';
import { NEWEST_MINOR, OLDEST_MINOR, minorOf, parseVersion } from '../../kubelet/version.ts';
import { readKubeletUnit } from '../../state/kubelet-command.observe.ts';
import { NodebootError } from '../../support/errors.ts';
import { type Fact, type Finding, STATED_DEFAULT, fail, pass, warn } from '../../support/findings.ts';

const CHECK = 'KubeletVersion';
const DEFAULT_PATH = '/usr/bin/kubelet';
// Every kubelet since 1.27 takes the flags for the newest version. The reverse is not true.
const DEFAULT_VERSION = `1.${NEWEST_MINOR}.0`;

type Kubelet = Detected<'kubeletPath' | 'kubeletVersion'>;

export async function detectKubelet(host: Host, given: Fact | undefined): Promise<Kubelet> {
  const found = await findKubelet(host);
  const kubeletPath = found ?? { value: DEFAULT_PATH, source: STATED_DEFAULT };
  const failed = (message: string, hint: string): Kubelet => ({
    facts: { kubeletPath, kubeletVersion: { value: DEFAULT_VERSION, source: STATED_DEFAULT } },
    findings: [{ ...fail(CHECK, message, hint), assumed: `version ${DEFAULT_VERSION} at ${kubeletPath.value}` }],
  });
  if (given) return { facts: { kubeletPath, kubeletVersion: given }, findings: [] };
  if (!found)
    return failed(
      'No kubelet is installed',
      'Install it, as --install does, or name its version with --kubelet-version.',
    );

  const command = `${found.value} --version`;
  const result = await host.exec.run(found.value, ['--version'], { timeoutMs: 60_000 });
  const version = result.exitCode === 0 ? parseVersion(result.stdout) : undefined;
  const hint = "Install a kubelet for this host's architecture.";
  if (!version) return failed(`'${command}' gave no version: ${lastErrorLine(result)}`, hint);
  const facts = { kubeletPath, kubeletVersion: { value: version, source: command } };
  return { facts, findings: [validateVersion(version)] };
}

/** The binary that the host's own unit starts, else the one on the PATH, else the one that nodeboot last used. */
export async function findKubelet({ files, exec }: Host): Promise<Fact | undefined> {
  const unit = await readKubeletUnit(files);
  const startedBy = async (parts: typeof unit): Promise<Fact | undefined> => {
    const [program] = parseUnit(parts).execStart;
    const usable =
      program?.text.startsWith('/') && basename(program.text) === 'kubelet' && (await files.stat(program.text));
    return program && usable ? { value: program.text, source: program.origin } : undefined;
  };
  const onPath = async (): Promise<Fact | undefined> => {
    const value = await exec.which('kubelet');
    return value ? { value, source: 'PATH' } : undefined;
  };
  const foreign = unit.filter(({ content }) => !isWrittenByNodeboot(content));
  return (await startedBy(foreign)) ?? (await onPath()) ?? startedBy(unit);
}

function validateVersion(version: string): Finding {
  const message = `The kubelet is ${version}`;
  if (minorOf(version) < OLDEST_MINOR) return fail(CHECK, message, `Install 1.${OLDEST_MINOR} or newer.`);
  if (minorOf(version) <= NEWEST_MINOR) return pass(CHECK, message);
  const known = `this nodeboot knows the flags of versions up to 1.${NEWEST_MINOR}`;
  return warn(CHECK, `${message}, and ${known}`, 'Upgrade nodeboot.');
}

export const noVersion = (): NodebootError =>
  new NodebootError('USAGE', 'No kubelet is installed to take the version from', 'Name it with --kubernetes-version.');
