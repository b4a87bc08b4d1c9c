import type * as z from 'zod/mini';
import type { NodebootError } from '../support/errors.ts';
import type { Finding } from '../support/findings.ts';
import type { Action } from './actions.ts';
import type { Scope } from './mode.ts';
import type { Run } from './run.ts';

/**
 * One thing that should be so. It is plain data, and its kind gives it more fields. It holds no result: a certificate is
 * its subject and signer, so neither rendering nor a dry run makes a key.
 */
export interface Resource {
  kind: string;
  /** A file's is its path. Of two resources with one id, the later counts. */
  id: string;
  /** The ids of the resources that are applied and verified first. One that is not in the list is passed over. */
  needs?: string[];
  /** kubeadm's name for the phase, or its names under several commands. Without one it is part of whole runs only. */
  phase?: string | string[];
  /** It is left out unless its phase is asked for by name. */
  onRequest?: boolean;
  /** An earlier run did it, so its kind leaves it alone. The engine clears this if its phase is asked for by name. */
  isDone?: boolean;
}

/** How one thing was before a run changed it. `kind` names the kind that can put it back. */
export interface JournalEntry {
  kind: string;
  target: string;
  [field: string]: unknown;
}

/** One difference between a resource and what is there. */
export interface Change {
  action: string;
  target: string;
  /** Journalled before the run changes anything. */
  entries?: JournalEntry[];
  /** What takes it back in a rollback, if no journal covers it. */
  previous?: Resource;
  /** For a dry run: the text before and after, or else a few words. */
  diff?: { name?: string; before: string | undefined; after: string };
  note?: string;
  /** nodeboot's own bookkeeping, which no result lists. */
  hidden?: boolean;
  /** It is not safe or not possible, and the run stops before any change. */
  refusal?: NodebootError;
  /** The check behind the refusal, if --ignore-preflight-errors may name it. */
  finding?: Finding;
  /** Only an operator can make it, as this warning says. */
  manual?: string;
}

export type FileChange = Change &
  (
    | { action: 'write'; /** Undefined until it is made. */ content?: string; mode: number; before?: string }
    | { action: 'link'; to: string }
    | { action: 'remove' | 'make-folder'; mode?: number }
  );

/** What a kind may look at. It learns of other resources only through those that its own needs. */
export interface View extends Run {
  /** False if all of the plan's resources are files, since the machine may then be one that must not contact a cluster. */
  mayAskCluster: boolean;
  /** Reads a file as it will be. One whose content is yet to be made reads as absent. */
  read: (path: string) => Promise<string | undefined>;
  planned: (path: string) => FileChange | undefined;
  changesOf: (id: string) => Change[];
  /** Whether a resource is part of this run. */
  has: (id: string) => boolean;
  /** What the journal says. During the comparison, that is the journal of a killed run which this one finishes. */
  entry: (kind: string, target: string) => JournalEntry | undefined;
  /** What resources have found or made, by id, for those that need them and for the command. */
  outputs: Map<string, unknown>;
}

/** What a kind may do. Its signal aborts as soon as any resource fails. */
export interface Step extends View {
  write: (change: FileChange, content?: string) => Promise<void>;
  /** For an entry that must not be in the journal before its change is under way. */
  record: (entry: JournalEntry) => Promise<void>;
  /** Keeps everything done so far, whatever happens next. */
  commit: () => Promise<void>;
}

/** An undo goes through these in order. If `leave` fails nothing is undone, and `verify` only adds to the error. */
export const UNDO_STAGES = ['leave', 'settle', 'stop', 'restore', 'clear', 'prune', 'start', 'verify'] as const;

/** Any entry may describe a change that was never made, or is already undone. */
export type Undo = Partial<Record<(typeof UNDO_STAGES)[number], () => Promise<unknown>>>;

/** A plan that is about to be applied. A removal's has no changes yet, and one that finishes an undo has no resources. */
export interface Applying {
  resources: Resource[];
  view: Pick<View, 'changesOf' | 'planned'>;
  /** The journal of a killed run that it finishes. */
  resumed?: { entries: JournalEntry[] };
}

/** Encloses all the work of a plan: its changes, their proofs, and the commit or the undo. */
export type Around = <T>(run: Run, plan: Applying, work: () => Promise<T>) => Promise<T>;

/** How to deal with one kind of resource. */
export interface Kind<R extends Resource = Resource, C extends Change = Change, Prepared = unknown> {
  scope: Scope;
  /** It is applied before all others and never undone, as a download is. */
  isPrerequisite?: boolean;
  /** For a rule that no command may forget, such as a lock. Kinds that name the same function share one call of it. */
  around?: Around;
  /** Reads only. A kind without it is a proof that other resources work. */
  compare?(resource: R, view: View): Promise<C[]>;
  /** Slow work for `apply`, such as making a key. It begins at once, and changes nothing on the host. */
  prepare?(resource: R, changes: C[], step: Step): Promise<Prepared>;
  /** By default the changes are those of files, made in order. It gives the changes made, if they were others. */
  apply?(resource: R, changes: C[], step: Step, prepared: Prepared): Promise<Change[] | void>;
  /** Waits until it works, whether or not it was changed. */
  verify?(resource: R, step: Step): Promise<void>;
  /** Runs from `apply` until all resources are verified, and rejects if this one fails meanwhile. */
  watch?(resource: R, step: Step): Promise<unknown>;
  /** Compares the resource with what is there, and gives the actions that take it away. */
  remove?(resource: Resource, run: Run): Promise<Action[]>;
  /** How many of those actions may run side by side. By default, one. */
  removesAtOnce?: number;

  /** The fields of its journal entries. */
  entrySchema?(): z.ZodMiniType;
  undo?(entry: JournalEntry, run: Run, journalId: string): Undo | Promise<Undo>;
  /** Whether a killed run's change has worked for so long that people may rely on it. Undefined for no opinion. */
  isReliedOn?(entry: JournalEntry, run: Run, journalTime: number): Promise<boolean | undefined>;
  /** Whether undoing a killed run's change could lose data. */
  isPastUndo?(entry: JournalEntry, run: Run): Promise<boolean>;
}

/** The kinds that there are. Each is loaded when a run first needs it. */
export interface Kinds {
  load(name: string): Promise<Kind | undefined>;
  /** The entries that a version 1 journal implies, and did not hold. */
  impliedBy(entries: JournalEntry[], journalTime: number): JournalEntry[];
  /** The resources that a plan gets whatever its command and phases, so that no command can leave out a safety rule. */
  guardsFor(resources: Resource[], run: Run): Promise<Resource[]>;
  /** Notes what a run that succeeded has left on this host. No journal covers that, so nothing takes it back. */
  afterRun(run: Run): Promise<void>;
}
