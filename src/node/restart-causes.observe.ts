import { isDeepStrictEqual } from 'node:util';
import type { View } from '../engine/resource.ts';
import { type ProcessInfo, isOutdated } from '../host/system.ts';
import { textsOf } from '../kubelet/command-line.ts';
import type { KubeletCommand } from '../state/kubelet-command.observe.ts';
import * as paths from '../support/paths.ts';

/** What a running kubelet must have been started with. */
export interface RestartCauses {
  /** A reason that the host does not show. */
  reason?: string;
  /** Without it, only new credentials are a reason. */
  command?: KubeletCommand;
}

// The start of a process is known to 20 ms, and no service starts sooner than that after its files are written.
const CLOCK_SLACK_MS = 30;

type Cause = { reason: string; foreignSource?: string } | undefined;

/** It goes by what the running kubelet was started with, so that it does not matter who changed what, or when. */
export async function whyRestart({ reason, command }: RestartCauses, running: ProcessInfo, view: View): Promise<Cause> {
  const credentials = [paths.KUBELET_CLIENT_PEM, paths.KUBELET_SERVING_CERTIFICATE].some(view.planned);
  const given = reason ?? (credentials ? 'it has new credentials' : undefined);
  if (!command) return given ? { reason: given } : undefined;

  const { files } = view.host;
  const { words, isExact, sources } = command;
  const [program = ''] = running.args;
  // Behind a wrapper script the process says nothing of its unit, and only the files' ages are left to go by.
  const isDirect = program.endsWith('/kubelet') && words[0]?.text === program;
  const isComparable = isDirect && isExact;
  if (isComparable && !isDeepStrictEqual(running.args, textsOf(words))) {
    const added = words.find(({ text, origin }) => !view.has(origin) && !running.args.includes(text));
    const foreignSource = added?.origin ?? (sources.some(view.planned) ? undefined : "a file of the kubelet's unit");
    return { reason: 'its flags have changed', foreignSource };
  }
  for (const path of [...(isComparable ? [] : sources.toReversed()), paths.KUBELET_CONFIG, paths.KUBELET_KUBECONFIG]) {
    const modifiedAt = (await files.stat(path))?.modifiedAt ?? 0;
    const isNewer = modifiedAt > running.startedAt + CLOCK_SLACK_MS && modifiedAt <= Date.now();
    const foreignSource = sources.includes(path) && !view.has(path) ? path : undefined;
    if (view.planned(path) || isNewer) return { reason: given ?? `${path} has changed`, foreignSource };
  }
  const isReplaced = (isDirect && (await isOutdated(files, running))) || view.planned(words[0]?.text ?? '');
  return given || isReplaced ? { reason: given ?? 'its binary has changed' } : undefined;
}
