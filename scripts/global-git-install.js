import { cpSync, existsSync, mkdirSync, readdirSync, realpathSync, renameSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

/**
 * For `npm install --global GIT-URL`, npm runs a second npm in a temporary clone to fetch the build tools. That one
 * inherits --global, so it fetches nothing, moves the package's folder aside, and links the clone in its place; the
 * install would end as a link to a deleted folder. This puts the folder back, and says whether it had to. npm runs
 * `prepare` once more when it packs the clone.
 */
export function undoLinkToClone() {
  const { _PACOTE_NO_PREPARE_: isInnerNpm, npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  if (!isInnerNpm || !prefix) return false;
  const modules = join(prefix, 'lib/node_modules');
  const folder = join(modules, name);
  if (!existsSync(folder) || realpathSync(folder) !== realpathSync('.')) return false;

  unlinkSync(folder);
  const aside = readdirSync(modules).find((entry) => entry.startsWith(`.${name}-`));
  if (aside && !existsSync(folder)) renameSync(join(modules, aside), folder);
  mkdirSync(folder, { recursive: true });
  // The first npm has gone on unpacking dependencies, through the link.
  if (existsSync('node_modules')) cpSync('node_modules', join(folder, 'node_modules'), { recursive: true });
  return true;
}
