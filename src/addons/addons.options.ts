import { own } from '../config/options.ts';

export const ADDON_OPTION = own('--addon <path>', 'addons', 'a file or folder of manifests to apply; repeatable', {
  collect: (paths) => paths,
});
