// The part of the daemon that stays in memory. It imports no command: each reconcile is a process of its own.
import { LOCK_FOLDER } from '../../support/paths.ts';
import type { ReconcileResult } from '../report.ts';

export interface DaemonState {
  /** How many reconciles there have been, under the name that the JSON result and the metrics give them. */
  passes: { ok: number; failed: number };
  last?: ReconcileResult & { endedAt: number; durationMs: number };
}

export interface Dependencies {
  reconcile(): Promise<ReconcileResult>;
  /** Text that differs whenever the file, or a file in the folder, does. */
  signatureOf(path: string): string;
  /** Resolves after `ms`, or sooner with what the operator asks for. */
  pause(ms: number): Promise<'reconcile' | 'stop' | undefined>;
  /** Milliseconds on a clock that never steps. */
  now(): number;
  /** Called after each reconcile, when the state has its result. */
  publish(): void;
}

// A host that waits for its config has few files to look at, and the most reason to hurry.
const POLL_MS = { waiting: 100, joining: 1000, held: 1000, member: 2500 };
// Files that have not changed for this long are taken to be complete.
const SETTLE_MS = 300;
// A run that was killed leaves its claim on the lock behind, so the wait for a release has an end.
const LOCK_ROUNDS = 10;
const SHORTEST_WAIT_MS = 1000;
const LONGEST_BACKOFF_MS = 120_000;

/** Runs one reconcile after another until it is told to stop. `watch` holds the files to follow until a reconcile names them. */
export async function supervise(deps: Dependencies, state: DaemonState, watch: string[]): Promise<void> {
  for (let tries = 0; ;) {
    // Taken before the reconcile, so that a change during it is not missed.
    const before = signatures(deps, watch);
    const started = deps.now();
    const outcome = await deps.reconcile();
    state.passes[outcome.ok ? 'ok' : 'failed']++;
    const daemon = outcome.daemon ?? state.last?.daemon;
    state.last = { ...outcome, daemon, endedAt: Date.now(), durationMs: deps.now() - started };
    deps.publish();

    watch = daemon?.watch ?? watch;
    const next = outcome.daemon?.next ?? 'soon';
    tries = next === 'soon' ? tries + 1 : 0;
    const intervalMs = daemon?.intervalMs ?? Infinity;
    const backoffMs = Math.min(500 * 2 ** tries, LONGEST_BACKOFF_MS, intervalMs);
    const delayMs = { soon: backoffMs, interval: intervalMs, change: Infinity }[next];
    const seen = new Map(watch.map((path) => [path, before.get(path) ?? deps.signatureOf(path)]));
    const pollMs = POLL_MS[daemon?.phase ?? 'joining'];
    // A fleet that booted together must not call on its API server together.
    const jittered = delayMs * (0.75 + Math.random() / 2);
    const untilDue = Math.max((outcome.daemon?.dueAt ?? Infinity) - Date.now(), SHORTEST_WAIT_MS);
    const trigger = await waitForTrigger(deps, seen, pollMs, Math.min(jittered, untilDue));
    if (trigger === 'stop') return;
    if (trigger === 'reconcile') tries = 0;
  }
}

type Signatures = Map<string, string>;
type Trigger = 'reconcile' | 'stop' | 'due';

const signatures = (deps: Dependencies, paths: Iterable<string>): Signatures =>
  new Map(Array.from(paths, (path) => [path, deps.signatureOf(path)]));

// Polling sees a file whose folder does not exist yet, and the target of a link, which inotify would not.
async function waitForTrigger(deps: Dependencies, seen: Signatures, pollMs: number, ms: number): Promise<Trigger> {
  const due = deps.now() + ms;
  let changed = false;
  for (let rounds = 0; ;) {
    const asked = await deps.pause(changed ? SETTLE_MS : Math.max(0, Math.min(pollMs, due - deps.now())));
    if (asked) return asked;
    let moving = false;
    for (const [path, signature] of seen) {
      const current = deps.signatureOf(path);
      moving ||= current !== signature;
      seen.set(path, current);
    }
    // A file that is still being written is left to settle. A reconcile beside another run would only take its CPU.
    if (changed && !moving && (!deps.signatureOf(LOCK_FOLDER) || ++rounds > LOCK_ROUNDS)) return 'reconcile';
    changed ||= moving;
    if (deps.now() >= due) return 'due';
  }
}

/** What keeps the node from being as it should; nothing on a healthy one. */
export function problemsOf({ last }: DaemonState): string[] {
  if (!last) return ['The first reconcile is under way'];
  const { error, daemon } = last;
  if (!error) return daemon?.problems ?? [];
  // The probes know the cause of what stopped the reconcile, if it is not the config.
  return [...(daemon?.probes ? daemon.problems : []), `${error.code}: ${error.message}`];
}
