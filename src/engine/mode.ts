import type { Host } from '../host/host.ts';

/** What a change reaches: only files, the running host too, or the cluster. */
export type Scope = 'file' | 'host' | 'cluster';

export interface Phases {
  /** Whether a phase, or any phase of a group, is part of this run. */
  runs(name: string): boolean;
  /** One phase or group was asked for by name, and is done even if an earlier run did it. */
  alone: boolean;
}

/** Who asks for a run, and the filters that the engine applies to its resources and actions. Filters combine. */
export interface Mode {
  /** With `inputs`, the owner of the run's journal. */
  command: string;
  /** Text that is the same whenever the command is given the same. */
  inputs: string;
  /** Stop after the comparison. */
  dryRun: boolean;
  /** A dry run that may be on a machine which will never be the node, and without root. */
  isPreview?: boolean;
  /** Keep only the kinds that are files. */
  filesOnly: boolean;
  phases: Phases;
  /** It deals with all that its command can make of a node. */
  isWhole: boolean;
  /** For a whole run that succeeds: the file to create, and those that have served their purpose. */
  successFile?: string;
  spentFiles?: string[];
  /** It converges more than once, and all of that is one generation. */
  hasStages?: boolean;
  /** A repair or a renewal, whose generation neither hides an operator's change nor pushes it out. */
  isUpkeep?: boolean;
  /** It begins no generation: it goes back to one, or nothing may go back past it. */
  isFinal?: boolean;
  /** The target is an image, which must hold nothing of the run. */
  keepsNoHistory?: boolean;
}

/** The option of a command whose config has no section for it. */
export type DryRunOption = Partial<Pick<Mode, 'dryRun'>>;

/** Whether a mode keeps work of this phase and scope. What names neither is always kept. */
export function isInMode(
  { filesOnly, phases }: Partial<Mode>,
  work: { phase?: string | string[]; scope?: Scope },
): boolean {
  const { phase, scope = 'file' } = work;
  if (filesOnly && scope !== 'file') return false;
  return phase === undefined || !phases || [phase].flat().some((name) => phases.runs(name));
}

/** A run that keeps to files must not reach the services of the host that merely holds the files. */
export const hostInMode = (host: Host, { filesOnly }: Mode): Host =>
  filesOnly ? { ...host, initSystem: () => Promise.resolve(undefined) } : host;
