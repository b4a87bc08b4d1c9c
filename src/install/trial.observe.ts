// A checksum that comes with a file proves only that the file has arrived whole, and not that it is the right one.
import { lastErrorLine } from '../host/exec.ts';
import type { Host } from '../host/host.ts';
import { NodebootError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { runVersion, versionIn } from './installed.observe.ts';
import { type Release, describeRelease } from './software.ts';
import { draftOf } from './store.ts';

/** Throws unless a release that is not stored yet starts on this host, and is of its version. `source` is for the message. */
export async function requireWorking(host: Host, release: Release, source: string): Promise<void> {
  const { name } = release;
  const programs = await host.target.list(draftOf(release));
  const program = programs.find((found) => name === 'cni' || found === name);
  const refuse = (problem: string, hint = 'Put the right file there, and run this again.'): Error =>
    new NodebootError('DOWNLOAD_INVALID', `${source} should hold ${describeRelease(release)}, but ${problem}`, hint);
  if (!program) throw refuse('holds none of its programs where they belong');

  // The C library would hand any other file to a shell.
  const path = `${draftOf(release)}/${program}`;
  const beginning = String(await host.target.readBytes(path, 40));
  if (!['\x7FELF', '#!'].some((magic) => beginning.startsWith(magic)))
    throw refuse(`${program} is no program: ${beginning ? `it begins with "${excerpt(beginning)}"` : 'it is empty'}`);

  const result = await runVersion(host, name, path);
  if (result.exitCode !== 0) {
    const hint = `Check that the file is whole, and made for ${release.arch} and this host's C library.`;
    throw refuse(`${program} does not start: ${lastErrorLine(result)}`, hint);
  }
  // Some builds of the CNI plugins do not know their version, and go on to list the protocol's.
  const version = versionIn(`${result.stdout}\n${result.stderr}`.trim().split('\n')[0]!);
  if (version ? version !== versionIn(release.version) : name !== 'cni')
    throw refuse(version ? `${program} says that it is ${version}` : `${program} does not say its version`);
}
