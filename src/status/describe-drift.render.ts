// Says what has drifted. It names flags and fields, and never their values, which may be secrets.
import type { Change, FileChange } from '../engine/resource.ts';
import { type Observation, type Probing, failing } from '../health/probe.ts';
import { ENCRYPTION_FLAG } from '../manifests/encryption.ts';
import { wordsOfPod } from '../manifests/read-pod.ts';
import type { ObservedNode } from '../node/inputs.ts';
import type { ServiceChange } from '../node/kinds/service.kind.ts';
import type { PodRestart } from '../pods/running-pod.kind.ts';
import { checksumOf } from '../support/checksum.ts';
import { type Fields, diffFields, isFields } from '../support/data.ts';
import { KUBELET_ENV_FILE, MANIFESTS_FOLDER } from '../support/paths.ts';
import { someOf } from '../support/text.ts';
import { parseYamlFields } from '../support/yaml.ts';

export function describeDrift(
  changes: (ServiceChange & PodRestart)[],
  probing: Probing,
  node: ObservedNode,
): Observation[] {
  const { runAgain } = probing.subject;
  const hasFiles = changes.some(({ target }) => target.startsWith('/'));
  return changes.flatMap((change): Observation[] => {
    const { action, target, refusal, manual, note = '', foreignSource, staleFile } = change;
    const more = { path: target };
    if (refusal?.code === 'MANIFEST_EDITED') {
      const { before, content } = change as Partial<FileChange & { action: 'write' }>;
      const encrypts = before?.includes(ENCRYPTION_FLAG) && !content?.includes(ENCRYPTION_FLAG);
      const way = encrypts ? 'Stored objects may need that flag. To' : 'Take the edit back; or to';
      const hint = `${way} keep it, add what this node's command prints with --dry-run.`;
      return [failing(`${target} was edited by hand${inWhat(change)}`, hint, more)];
    }
    if (refusal) return [failing(refusal.message, refusal.hint, more)];
    if (manual) return [failing(`The Node ${node.name} lacks a taint that it was asked to have`, manual)];
    if (foreignSource) {
      const hint = "To apply it, run 'systemctl restart kubelet'. The daemon does not, since it could not undo it.";
      return [failing(`A change in ${foreignSource} is not applied`, hint)];
    }
    if (staleFile) {
      const hint = `To put it into effect, run 'nodeboot rollout restart ${target}'; or only here: ${runAgain.replace('Run', 'run')}.`;
      return [failing(`${staleFile} has changed, and ${target} still runs with what it held before`, hint)];
    }
    // These follow from the files that have drifted.
    if (hasFiles && ['restart', 'reload'].includes(action)) return [];
    const others: Record<string, string> = {
      restart:
        target === 'kubelet'
          ? `The kubelet needs a restart ${note}`
          : `${target} still runs with its earlier certificates`,
      reload: "systemd has not read the kubelet's changed unit",
      enable: 'The kubelet is not enabled, and would not start at boot',
      sysctl: `The sysctl ${target} is not set ${note}`,
      'load-module': `The kernel module ${target} is not loaded`,
      patch: `The Node ${node.name} does not have the labels that it was given`,
    };
    return [failing(others[action] ?? describeFile(change as FileChange, probing, node), `${runAgain}.`, more)];
  });
}

function describeFile(change: FileChange, { host, subject }: Probing, node: ObservedNode): string {
  const { target, entries = [] } = change;
  if (!entries.some((entry) => entry.target === target && entry.existed)) return `${target} is missing`;
  if (change.action !== 'write') return `${target} is not as nodeboot left it`;
  const { before, content } = change;
  if (before === undefined) return `${target} lacks a name, the address or the key that it should have`;
  if (before === content) return `${target} is open to more users than it should be`;
  const written = subject.state?.checksums?.[target];
  if (written && written !== checksumOf(before)) return `${target} was edited${inWhat(change)}`;
  const hostname = host.system.hostname();
  const lacksName =
    target === KUBELET_ENV_FILE && !before.includes('--hostname-override') && content?.includes('--hostname-override');
  if (lacksName)
    return `The hostname is now ${hostname}, and the kubelet would start under that name in place of ${node.name}`;
  return `${target} is out of date with the host or the settings${inWhat(change)}`;
}

function inWhat(change: Change & Partial<Pick<FileChange & { action: 'write' }, 'before' | 'content'>>): string {
  const texts = [change.before ?? '', change.content ?? ''];
  const [from = {}, to = {}] = texts.map((text) => {
    const fields = change.target.endsWith('.yaml') ? parseYamlFields(text) : undefined;
    if (fields && !change.target.startsWith(MANIFESTS_FOLDER)) return fields;
    const words = fields ? wordsOfPod(fields) : text.split(/[\s"']+|(?<==)(?=--)/);
    return Object.fromEntries(
      words.flatMap((word) => (word.startsWith('--') ? [[word.split('=')[0]!, word]] : [])),
    ) as Fields;
  });
  const names = differingNames(from, to);
  return names && `, in ${names}`;
}

export function differingNames(from: Fields, to: Fields): string {
  const pathsOf = (patch: Fields): string[] =>
    Object.entries(patch).flatMap(([key, value]) =>
      isFields(value) && isFields(from[key]) ? Object.keys(value).map((inner) => `${key}.${inner}`) : key,
    );
  return someOf(pathsOf(diffFields(from, to)), 4);
}
