import type { Config } from '../../config/config.ts';
import { requireArgument } from '../../config/options.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { requireRoot } from '../../engine/session.ts';
import { readSubject } from '../../health/subject.observe.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { NodebootError, allow } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET, PKI_FOLDER } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { requireOutputFile } from '../../engine/output-file.ts';
import { examineNode } from '../status.ts';
import { clusterItems } from './cluster.observe.ts';
import { hostItems } from './host.observe.ts';
import { commandMode } from '../../config/mode.ts';
import { perform } from '../../engine/actions.ts';
import { type Written, looksLikeBundle, writeSupportBundle } from './write.apply.ts';

export interface SupportBundleResult extends Result, Written {
  file: string;
}

const ITEM_WAIT_MS = 10_000;
const PROBE_WAIT_MS = 5000;

/** Writes what a colleague needs to diagnose this node, with no secret. What does not answer is left out, and named. */
export function supportBundle(config: Config, context: Context): Promise<SupportBundleResult> {
  const given = config.documents.NodebootConfiguration?.supportBundle?.file;
  const mode = commandMode(config, 'supportBundle');
  return runCommand(context, Infinity, async (run) => {
    const file = requireArgument(given, 'file', 'support-bundle node.tar.gz');
    requireRoot(run);
    await requireOutputFile(run, file, 'support bundle', looksLikeBundle);
    // A node whose records are damaged needs a bundle all the more.
    const subject = await readSubject(run.host.target).catch(allow((error) => error instanceof NodebootError));
    const items = [
      { name: 'status.json', read: readStatus },
      ...(await hostItems(run, subject?.criSocket ?? DEFAULT_CRI_SOCKET)),
      ...(subject ? clusterItems(subject) : []),
    ];
    const waitMs = Math.min(ITEM_WAIT_MS, runSpecOf(config).timeoutMs);
    const contents = { items, waitMs, certificatesDir: subject?.certificatesDir ?? PKI_FOLDER };
    const write = (): Promise<Written> => writeSupportBundle(run, file, contents);
    const [written] = await perform(run, mode, [{ action: 'write', target: file, perform: write }]);
    return { file, items: items.map(({ name }) => name), missing: {}, ...written };
  });
}

async function readStatus(run: Run): Promise<object> {
  const result = { ...run.result };
  const status = await examineNode({ ...run, result, reporter: silentReporter }, PROBE_WAIT_MS);
  return { ...status, facts: result.facts, flags: result.flags };
}
