import { type Observation, type Probing, failing, healthy, warning } from '../health/probe.ts';
import type { Files } from '../host/files.ts';
import { formatSpan } from '../support/duration.ts';
import { findMountFault } from './mount.observe.ts';
import { type Schedule, intervalOf, readLatest } from './schedule.observe.ts';
import { readUploadRecord, timeOfSent } from './upload.observe.ts';

const HINT = "The daemon takes them: see 'systemctl status nodeboot'.";

export async function probeBackups({ host, subject: { state } }: Probing): Promise<Observation[]> {
  const schedule = state?.inputs.NodebootConfiguration?.daemon?.backup;
  if (!schedule) return [];
  const { folder, command } = schedule;
  return [
    ...(folder ? [await probeFolder(host.target, schedule, folder, state.nodeName)] : []),
    ...(command ? [await probeCommand(host.target, schedule, command[0]!)] : []),
  ];
}

async function probeFolder(files: Files, schedule: Schedule, folder: string, nodeName: string): Promise<Observation> {
  const fault = await findMountFault(files, folder);
  if (fault) return failing(fault.message, fault.hint);
  const { sound, doubtful } = await readLatest(files, schedule, nodeName);
  const [newest] = doubtful;
  if (newest) {
    const hint = "Once that is over, the daemon takes a sound one: see 'systemctl status nodeboot'.";
    return failing(`The newest backup, ${newest.path}, is doubtful. ${newest.label.doubts?.join('. ')}`, hint);
  }
  if (!sound) return warning(`${folder} holds no backup of this node and cluster`, HINT);
  return byAge(schedule, `in ${folder}`, sound.time);
}

async function probeCommand(files: Files, schedule: Schedule, program: string): Promise<Observation> {
  const record = await readUploadRecord(files);
  if (record?.failure) return failing(record.failure.message, record.failure.hint);
  const time = timeOfSent(record);
  return time ? byAge(schedule, `that ${program} took`, time) : warning(`${program} has taken no backup yet`, HINT);
}

function byAge(schedule: Schedule, where: string, time: number): Observation {
  const observed = `The newest backup ${where} is ${formatSpan(Date.now() - time)} old`;
  return Date.now() - time > 2 * intervalOf(schedule) ? warning(observed, HINT) : healthy(observed);
}
