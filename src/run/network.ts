import { downloadOverHttps } from '../cluster/download.ts';
import { connectOverHttps } from '../cluster/https.ts';
import type { Context } from './run.ts';

/** The real network, for the command line to put into a context. */
export const networkAdapters = (
  env: Context['env'],
  trustedCas: () => Promise<string | undefined>,
): Pick<Context, 'connect' | 'download'> => ({
  connect: connectOverHttps(env),
  download: downloadOverHttps(env, trustedCas),
});
