import type { Command } from 'commander';
import type { Context } from '../engine/run.ts';
import type { ContextOptions } from './context.ts';

/** The process that a command line runs in. Tests give it other streams and hosts. */
export interface Invocation {
  /** It was called through a link named kubeadm. */
  asKubeadm: boolean;
  stdout: Pick<NodeJS.WriteStream, 'write'>;
  stderr: NodeJS.WriteStream;
  createContext?: (options: ContextOptions) => Context;
  exitCode?: number;
  /** Is told that the command has used stdout for its own data, and has reported any failure of that. */
  onStdoutTaken?: () => void;
}

const invocations = new WeakMap<Command, Invocation>();

export const setInvocation = (program: Command, invocation: Invocation): unknown =>
  invocations.set(program, invocation);

export const invocationOf = (command: Command): Invocation =>
  command.parent ? invocationOf(command.parent) : invocations.get(command)!;

/** Such as `token create`. */
export const pathOf = (command: Command): string =>
  command.parent ? `${pathOf(command.parent)} ${command.name()}`.trim() : '';
