import type { Command } from 'commander';
import { IMAGE_OPTIONS } from '../../config/cluster-options.ts';
import { NODE_OPTIONS, TIMEOUT_OPTION } from '../../config/options.ts';
import { CONFIG_OPTION, addExamples, addOptions, readConfig, setJob } from '../command.ts';

const PULL_OPTIONS = [
  ...IMAGE_OPTIONS,
  ...NODE_OPTIONS.filter(({ flags }) => flags.startsWith('--cri-socket')),
  TIMEOUT_OPTION,
];

const text = ({ images }: { images: string[] }): string => images.map((image) => `${image}\n`).join('');

export function addImages(config: Command): void {
  const group = config.command('images').description("list or pull a cluster's images");
  addExamples(group, 'nodeboot config images list', 'nodeboot config images pull');

  const list = group
    .command('list')
    .description('print the images that init would use')
    .option(...CONFIG_OPTION);
  setJob(addOptions(list, IMAGE_OPTIONS), async () => {
    const { listImages } = await import('../../commands/images.ts');
    return {
      run: async (context) => listImages(await readConfig(context, list, 'init', IMAGE_OPTIONS), context),
      text,
    };
  });
  addExamples(list, 'nodeboot config images list --kubernetes-version 1.34.3');

  const pull = group
    .command('pull')
    .description('pull those that the runtime lacks')
    .option(...CONFIG_OPTION);
  setJob(addOptions(pull, PULL_OPTIONS), async () => {
    const { pullClusterImages } = await import('../../commands/images.ts');
    return {
      run: async (context) => pullClusterImages(await readConfig(context, pull, 'init', PULL_OPTIONS), context),
      text,
    };
  });
  addExamples(pull, 'nodeboot config images pull --image-repository registry.example.com/k8s');
}
