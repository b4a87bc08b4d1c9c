import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { projectRoot } from '../install.js';
import { commandsPage } from './commands.js';
import { configPage } from './config.js';
import { errorsPage } from './errors.js';
import { metricsPage } from './metrics.js';

const PAGES = { commands: commandsPage, config: configPage, errors: errorsPage, metrics: metricsPage };

/** Each page of the reference as the code gives it now, with its path. */
export const referencePages = () =>
  Promise.all(
    Object.entries(PAGES).map(async ([name, render]) => {
      const path = join(projectRoot, 'docs/reference', `${name}.md`);
      return { path, text: await format(render(), { ...(await resolveConfig(path)), filepath: path }) };
    }),
  );
