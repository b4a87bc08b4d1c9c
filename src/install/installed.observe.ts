// The software that a host has, whoever installed it.
import { join } from 'node:path';
import type { Run } from '../engine/run.ts';
import type { ExecResult } from '../host/exec.ts';
import { findProgram } from '../host/find-program.ts';
import type { Host } from '../host/host.ts';
import { findKubelet } from '../node/detect/kubelet.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { CNI_PLUGINS_FOLDER } from '../support/paths.ts';
import type { Software } from './software.ts';
import { readOwnLinks } from './store.observe.ts';
import { linksOf, releaseOfLink, usualProgramsOf } from './store.ts';

export interface Installed {
  path: string;
  /** Undefined for a program that does not say. */
  version: string | undefined;
  /** nodeboot installed it, and so may replace it. */
  isOwn: boolean;
}

export async function findInstalled(host: Host, name: Software): Promise<Installed | undefined> {
  const { target } = host;
  const own = (await readOwnLinks(target, name)).find(({ path }) => name === 'cni' || linksOf(name).includes(path));
  const path = await locate(host, name);
  const isOwn = own && (name !== 'kubelet' || !path || (await isOwnKubelet(host, path, own)));
  if (isOwn) return { ...own, isOwn };
  return path ? { path, version: await askVersion(host, name, path), isOwn: false } : undefined;
}

/** Somebody's unit may start another kubelet, and a script that upgrades one may have written through the link. */
async function isOwnKubelet(host: Host, path: string, own: { path: string; version: string }): Promise<boolean> {
  if ((await host.target.realPath(path)) !== (await host.target.realPath(own.path))) return false;
  return [undefined, versionIn(own.version)].includes(await askVersion(host, 'kubelet', path));
}

export const versionIn = (text: string): string | undefined =>
  /(?<![\w.])v?(\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?)/.exec(text)?.[1];

export const which = ({ target, exec }: Host, program: string): Promise<string | undefined> =>
  target.root === '/' ? exec.which(program) : findProgram(target, program);

async function locate(host: Host, name: Software): Promise<string | undefined> {
  if (name === 'kubelet' && host.target.root === '/') return (await findKubelet(host))?.value;
  if (name !== 'cni') return which(host, name);
  const paths = usualProgramsOf(name).map((program) => `${CNI_PLUGINS_FOLDER}/${program}`);
  const found = await Promise.all(paths.map((path) => host.target.stat(path)));
  return found.every(Boolean) ? paths[0] : undefined;
}

export async function runVersion({ target, exec }: Host, name: Software, path: string): Promise<ExecResult> {
  const file = target.root === '/' ? path : join(target.root, (await target.realPath(path)) ?? path);
  return exec.run(file, name === 'kubectl' ? ['version', '--client'] : ['--version'], { timeoutMs: 60_000 });
}

async function askVersion(host: Host, name: Software, path: string): Promise<string | undefined> {
  const { exitCode, stdout, stderr } = await runVersion(host, name, path);
  return exitCode === 0 ? versionIn(`${stdout}\n${stderr}`) : undefined;
}

/** The package that a file belongs to, for a message. */
async function packageOf({ target, exec }: Host, path: string): Promise<string | undefined> {
  if (target.root !== '/') return undefined;
  const answers = await Promise.all([
    exec.run('dpkg-query', ['--search', path]),
    exec.run('rpm', ['--query', '--file', '--queryformat=%{NAME}', path]),
  ]);
  return answers.find(({ exitCode }) => exitCode === 0)?.stdout.split(/[:\s]/)[0] || undefined;
}

/** A file that nodeboot did not put there, and so may not replace. */
export interface Obstacle {
  message: string;
  hint: string;
}

export async function obstacleAt({ host }: Run, found: string, problem: string): Promise<Obstacle> {
  // What was written through one of nodeboot's links is in the store.
  const path = (releaseOfLink(await host.target.readLink(found)) && (await host.target.realPath(found))) || found;
  const name = await packageOf(host, path);
  return name
    ? { message: `${path}, of the package ${name}, ${problem}`, hint: `Upgrade or remove the package ${name}.` }
    : {
        message: `${path}, which nodeboot did not install, ${problem}`,
        hint: `Move ${path} away, or replace it yourself.`,
      };
}

export function refuseObstacles(obstacles: Obstacle[]): void {
  if (obstacles.length === 0) return;
  const hints = [...new Set(obstacles.map(({ hint }) => hint)), 'Nothing was changed.'];
  throw new NodebootError('INSTALL_BLOCKED', obstacles.map(({ message }) => message).join('\n'), hints.join('\n'));
}
