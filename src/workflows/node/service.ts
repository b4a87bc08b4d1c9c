import type { Facts } from '../../detect/facts.ts';
import { readCommandLine, readKubeletUnit } from '../../detect/kubelet-unit.ts';
import type { Files } from '../../host/files.ts';
import type { Word } from '../../kubelet/command-line.ts';
import { isWrittenByNodeboot } from '../../kubelet/configuration.ts';
import { type Flag, formatFlag } from '../../kubelet/flag.ts';
import { renderOpenRcConf, renderOpenRcScript } from '../../kubelet/openrc-service.ts';
import { type ServiceInputs, renderDropIn, renderUnit } from '../../kubelet/systemd-units.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import * as paths from '../../support/paths.ts';

export interface KubeletService {
  files: DesiredFile[];
  /** The program and its arguments, other drop-ins and environment files included. */
  commandLine: Word[];
  /** False where a shell script has the last word, and `commandLine` is only nodeboot's part. */
  commandLineIsExact: boolean;
  /** The files that the command line is made from. */
  sources: string[];
}

/** The files that make the init system run the kubelet, and what it will then run, once `planned` is written too. */
export async function renderService(
  target: Files,
  facts: Facts,
  standalone: boolean,
  flags: Flag[],
  planned: DesiredFile[],
): Promise<KubeletService> {
  const found = facts.kubeletPath.value;
  // A kubelet on the PATH may lie in the very image that is being written.
  const program = found.startsWith(`${target.root}/`) ? found.slice(target.root.length) : found;
  if (facts.initSystem.value === 'openrc') return forOpenRc(target, { program, standalone }, flags);

  const files = await systemdFiles(target, { program, standalone });
  const { words, sources } = await readCommandLine(
    target,
    [...planned, ...files].filter((file) => 'content' in file),
  );
  // Specifiers such as %H are for systemd to fill in.
  const commandLineIsExact = !words.some(({ text, origin }) => /\.(service|conf)$/.test(origin) && text.includes('%'));
  return { files, commandLine: words, commandLineIsExact, sources };
}

async function systemdFiles(target: Files, inputs: ServiceInputs): Promise<DesiredFile[]> {
  const unit = (await readKubeletUnit(target)).find(({ path }) => path.endsWith('/kubelet.service'));
  const needsUnit = !unit || isWrittenByNodeboot(unit.content);
  return [
    ...(needsUnit ? [{ path: paths.KUBELET_UNIT, content: renderUnit(inputs) }] : []),
    { path: paths.KUBELET_DROP_IN, content: renderDropIn(inputs) },
  ];
}

async function forOpenRc(target: Files, inputs: ServiceInputs, flags: Flag[]): Promise<KubeletService> {
  const present = await target.read(paths.OPENRC_SCRIPT);
  const needsScript = present === undefined || isWrittenByNodeboot(present);
  const script = needsScript ? renderOpenRcScript(inputs) : present;
  const conf = renderOpenRcConf(inputs, (await target.read(paths.OPENRC_CONF)) ?? '', script);
  const words = [inputs.program, `--config=${paths.KUBELET_CONFIG}`, ...flags.map(formatFlag)];
  return {
    files: [
      ...(needsScript ? [{ path: paths.OPENRC_SCRIPT, content: script, mode: 0o755 }] : []),
      { path: paths.OPENRC_CONF, content: conf },
    ],
    commandLine: words.map((text) => ({ text, origin: paths.KUBELET_ENV_FILE })),
    commandLineIsExact: false,
    sources: [paths.OPENRC_SCRIPT, paths.OPENRC_CONF, paths.KUBELET_ENV_FILE],
  };
}
