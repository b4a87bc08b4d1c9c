import type { Command } from 'commander';
import { OBJECT_FORMATS, addConfigOptions, addExamples, readConfig, setJob } from '../cli/command.ts';
import { IMAGE_OPTIONS } from '../config/cluster-options.ts';
import { NODE_OPTIONS, TIMEOUT_OPTION } from '../config/options.ts';

const SOCKET_OPTION = NODE_OPTIONS.filter(({ flags }) => flags.startsWith('--cri-socket'));

const load = (): Promise<typeof import('./images.ts')> => import('./images.ts');

const text = ({ images }: { images: string[] }): string => images.map((image) => `${image}\n`).join('');

export function addImages(config: Command): void {
  const group = config.command('images').description("list or pull a cluster's images");
  addExamples(group, 'nodeboot config images list', 'nodeboot config images pull');

  const list = group.command('list').description('print the images that init would use');
  setJob(
    addConfigOptions(list, IMAGE_OPTIONS),
    () => ({
      run: async (context) => (await load()).listImages(await readConfig(context, list, 'init'), context),
      text,
    }),
    OBJECT_FORMATS,
  );
  addExamples(list, 'nodeboot config images list --kubernetes-version 1.34.3');

  const pull = group.command('pull').description('pull those that the runtime lacks');
  setJob(addConfigOptions(pull, [...IMAGE_OPTIONS, ...SOCKET_OPTION, TIMEOUT_OPTION]), () => ({
    run: async (context) => (await load()).pullClusterImages(await readConfig(context, pull, 'init'), context),
    text,
  }));
  addExamples(pull, 'nodeboot config images pull --image-repository registry.example.com/k8s');
}
