import type { Command } from 'commander';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, isDryRun, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, table } from '../cli/format.ts';
import { formatSize } from '../support/text.ts';
import { DEFRAG_OPTIONS, ETCD_STATUS_OPTIONS } from './etcd.options.ts';
import type { EtcdResult } from './status.ts';

export function addEtcd(program: Command): void {
  const etcd = program.command('etcd').description("look at etcd's members, and free their space");
  addExamples(etcd, 'nodeboot etcd status', 'nodeboot etcd defrag');
  const status = etcd.command('status').description("list etcd's members, sizes and alarms; exit 7 on a problem");
  setJob(addConfigOptions(status, ETCD_STATUS_OPTIONS, NODEBOOT_CONFIG), statusJob);
  addExamples(status, 'nodeboot etcd status -o json');
  const defrag = etcd
    .command('defrag')
    .description('compact etcd, defragment one member at a time, and lift the alarm NOSPACE');
  setJob(addConfigOptions(defrag, DEFRAG_OPTIONS, NODEBOOT_CONFIG), defragJob);
  addExamples(defrag, 'nodeboot etcd defrag --dry-run', 'nodeboot etcd defrag');
}

const statusJob = (command: Command): Job<EtcdResult> => ({
  run: async (context) => (await import('./status.ts')).etcdStatus(await readConfig(context, command, 'init'), context),
  text: membersText,
  textOnFailure: membersText,
});

const defragJob = (command: Command): Job<EtcdResult> => ({
  run: async (context) => (await import('./defrag.ts')).etcdDefrag(await readConfig(context, command, 'init'), context),
  text: (result) =>
    isDryRun(command)
      ? `${membersText(result)}${changesSection('Steps', result.changes)}This was a dry run: nothing was changed.\n`
      : membersText(result),
});

function membersText({ members = [] }: Partial<EtcdResult>): string {
  const rows = members.map(({ name, state, version = '-', dbBytes, usedBytes, quotaBytes, alarms, peerURLs }) => [
    ...[name, state, version],
    ...[dbBytes, usedBytes, quotaBytes].map((bytes) => (bytes === undefined ? '-' : formatSize(bytes))),
    ...[alarms.join() || '-', peerURLs.join()],
  ]);
  const header = ['MEMBER', 'STATE', 'VERSION', 'SIZE', 'IN USE', 'QUOTA', 'ALARMS', 'PEER URL'];
  return rows.length > 0 ? table([header, ...rows], '') : '';
}
