import type { Files } from './files.ts';

/** Every file in a folder and the folders below it, in order. Names that begin with a dot count only `withHidden`. */
export async function filesBelow(files: Files, folder: string, { withHidden = false } = {}): Promise<string[]> {
  const names = (await files.list(folder)).filter((name) => withHidden || !name.startsWith('.'));
  const expand = async (path: string): Promise<string[]> =>
    (await files.lstat(path))?.type === 'folder' ? filesBelow(files, path, { withHidden }) : [path];
  return (await Promise.all(names.map((name) => expand(`${folder}/${name}`)))).flat();
}
