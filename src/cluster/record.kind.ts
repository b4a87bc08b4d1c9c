import { diffFile } from '../engine/files.ts';
import type { FileChange, Kind, Resource } from '../engine/resource.ts';
import type { ControlPlaneRecord } from '../state/record.ts';
import { stateText } from '../state/state.ts';

/** control-plane.json. It notes as applied only the resources that are part of the run. */
export interface RecordResource extends Resource {
  record: ControlPlaneRecord;
  notes?: Notes;
}

/** What the record gains from each resource, by id. */
export type Notes = Record<string, Partial<ControlPlaneRecord>>;

export const kind: Kind<RecordResource, FileChange> = {
  scope: 'file',
  async compare({ id, record, notes = {} }, view) {
    let noted = record;
    for (const [, note] of Object.entries(notes).filter(([id]) => view.has(id))) {
      const applied = { ...noted.applied, ...note.applied };
      noted = { ...noted, ...note, applied, appliedFiles: { ...noted.appliedFiles, ...note.appliedFiles } };
    }
    const changes = await diffFile(view.host.target, { path: id, content: stateText(noted), secret: true });
    const content = await view.host.target.read(id);
    const previous = content && { kind: 'file', id, path: id, content, secret: true, hidden: true };
    return changes.map((change) => ({ ...change, hidden: true, ...(previous && { previous }) }));
  },
};
