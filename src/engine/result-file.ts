import { messageOf } from '../support/errors.ts';
import { RESULT_FILE, RUN_FOLDER } from '../support/paths.ts';
import type { Context } from './run.ts';

/** Leaves a run's outcome where cloud-init and monitoring can read it. */
export async function writeResultFile({ host, reporter }: Context, output: Record<string, unknown>): Promise<void> {
  // Only these fields are kept, since a command's own may be secrets.
  const { schemaVersion, ok, changed, nodeName, facts, flags, changes, warnings, warningDetails, timings, error } =
    output;
  const kept = {
    schemaVersion,
    ok,
    changed,
    nodeName,
    facts,
    flags,
    changes,
    warnings,
    warningDetails,
    timings,
    error,
  };
  try {
    await host.target.makeFolder(RUN_FOLDER, 0o755);
    await host.target.write(RESULT_FILE, `${JSON.stringify(kept, undefined, 2)}\n`, 0o644, { sync: false });
  } catch (error) {
    // The outcome of the run stands, whether or not it can be noted.
    reporter.debug(messageOf(error));
  }
}
