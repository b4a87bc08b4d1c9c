// What nodeboot prints in kubeadm's place. No other code knows how kubeadm words or lays out its output.
import type { Command } from 'commander';
import type { Job } from '../execute.ts';
import { invocationOf, pathOf } from '../invocation.ts';
import { objectsOf, versionText } from './output-types.ts';
import { loadPrinter } from './printer.ts';
import { reportPhases } from './progress.ts';
import { textOf } from './text.ts';

type Options = { output: string; allowMissingTemplateKeys?: string; dryRun?: boolean };

/** The same job, for a caller that reads kubeadm's output: through a link of that name, or by asking for its formats. */
export function asKubeadmJob<R extends object>(job: Job<R>, command: Command): Job<R> {
  const { asKubeadm, stdout } = invocationOf(command);
  const path = pathOf(command);
  const options = command.opts<Options>();
  const { output } = options;
  // kubeadm leaves the kubelet's unit to the installer.
  if (
    asKubeadm &&
    command.options.some(({ long }) => long === '--keep-kubelet-command') &&
    /^(init|join|upgrade)/.test(path)
  ) {
    command.setOptionValue('keepKubeletCommand', true);
  }
  if (path === 'version') return { ...job, isJson: true, text: (result) => versionText(result as never, output) };
  if (output === 'text') {
    // A manifest on stdout must stand alone.
    const tags = /^(init|join)/.test(path) && !command.opts().printManifest;
    return {
      ...job,
      run: (context, terminal) => job.run(tags ? reportPhases(context, stdout) : context, terminal),
      text: (result) =>
        (job.recorded?.() === false || options.dryRun ? undefined : textOf(path, result, command)) ?? job.text(result),
    };
  }
  const toObjects = objectsOf(path);
  if (!toObjects) return job;
  let print: (objects: object[]) => string;
  return {
    isJson: true,
    async run(context, terminal) {
      print = await loadPrinter(output, options.allowMissingTemplateKeys !== 'false', context.host.files);
      return job.run(context, terminal);
    },
    text: (result) => print(toObjects(result as never)),
  };
}
