import type { Config } from '../../config/config.ts';
import { commandMode } from '../../config/mode.ts';
import { requireArgument } from '../../config/options.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { perform } from '../../engine/actions.ts';
import { requireRoot } from '../../engine/exclusive.ts';
import { requireOutputFile } from '../../engine/output-file.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { readSubject } from '../../health/subject.observe.ts';
import { NodebootError, allow } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET, PKI_FOLDER } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { examineNode } from '../status.ts';
import { clusterItems } from './cluster.observe.ts';
import { hostItems } from './host.observe.ts';
import { type Contents, readItems } from './items.observe.ts';
import { looksLikeBundle, writeSupportBundle } from './write.apply.ts';

export interface SupportBundleResult extends Result, Pick<Contents, 'missing'> {
  file: string;
  /** The names of what the bundle holds. */
  items: string[];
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
    const write = async (): Promise<Contents> => {
      const contents = await readItems(run, items, waitMs, subject?.certificatesDir ?? PKI_FOLDER);
      await writeSupportBundle(run, file, contents);
      return contents;
    };
    const [written] = await perform(run, mode, [{ action: 'write', target: file, perform: write }]);
    const names = written ? Object.keys(written.texts) : items.map(({ name }) => name);
    return { file, items: names, missing: written?.missing ?? {} };
  });
}

async function readStatus(run: Run): Promise<object> {
  const result = { ...run.result };
  const status = await examineNode({ ...run, result, reporter: silentReporter }, PROBE_WAIT_MS);
  return { ...status, facts: result.facts, flags: result.flags };
}
