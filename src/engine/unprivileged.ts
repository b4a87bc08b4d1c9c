import type { Files } from '../host/files.ts';
import { errnoOf } from '../support/errors.ts';
import type { Run } from './run.ts';

/** For a dry run without root, to which a file that it may not read is one that does not exist. */
export function asUnprivileged(run: Run): Run {
  const { host } = run;
  if (host.system.isRoot()) return run;
  let warned = false;
  const blind =
    <T>(look: (path: string) => Promise<T>, nothing: T) =>
    (path: string): Promise<T> =>
      look(path).catch((error: Error) => {
        if (errnoOf(error.cause) !== 'EACCES') throw error;
        if (!warned)
          run.reporter.warn(`Only root may read ${path}; such files are shown as if they did not exist.`, 'ASSUMED');
        warned = true;
        return nothing;
      });
  const view = (files: Files): Files => ({
    ...files,
    read: blind((path) => files.read(path), undefined),
    readLink: blind((path) => files.readLink(path), undefined),
    stat: blind((path) => files.stat(path), undefined),
    lstat: blind((path) => files.lstat(path), undefined),
    list: blind((path) => files.list(path), []),
  });
  return { ...run, host: { ...host, files: view(host.files), target: view(host.target) } };
}
