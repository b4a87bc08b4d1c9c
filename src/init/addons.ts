// The add-ons of an init. As with its settings, a later init applies only those that have changed since this host's last.
import type { Addon } from '../addons/addon.ts';
import { compareAddons } from '../addons/addons.kind.ts';
import { storeCopies } from '../addons/copies.apply.ts';
import { planAddons } from '../addons/plan.observe.ts';
import { readAddons } from '../addons/read.observe.ts';
import type { Config } from '../config/config.ts';
import { appliesAddons, startsNode } from '../config/mode.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import type { Session } from '../engine/session.ts';
import { ADDONS_KEY, type AddonIds, fetchClusterSettings } from '../kube/settings.observe.ts';
import { CLUSTER_SETTINGS, configMap } from '../manifests/config-maps.render.ts';
import { resource } from '../registry/kinds.ts';
import { adminClient } from '../state/admin.ts';
import { digestOf, readRecord } from '../state/record.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import { retry } from '../support/waiting.ts';
import { toYaml } from '../support/yaml.ts';

export interface InitAddons {
  /** Has a cluster that runs already try them, before the host is changed. */
  check(session: Session, spec: ControlPlaneSpec): Promise<void>;
  apply(session: Session, spec: ControlPlaneSpec): Promise<void>;
}

const noteOf = ({ name, manifests }: Addon): [string, string] => [
  `addon/${name}`,
  digestOf(manifests.map(({ object }) => object)),
];

/** Throws for a manifest that is wrong in any cluster. */
export async function readInitAddons(files: Session['host']['files'], config: Config): Promise<InitAddons> {
  const all = await readAddons(files, config);
  const notes = new Map(all.map((addon) => [addon, noteOf(addon)]));
  const dueOf = ({ mode }: Session, { record }: ControlPlaneSpec): Addon[] =>
    appliesAddons(mode)
      ? [...notes].flatMap(([addon, [id, digest]]) => (record.applied[id] === digest ? [] : addon))
      : [];
  return {
    async check(session, spec) {
      const given = dueOf(session, spec);
      if (given.length > 0 && spec.existing.stored === 'present')
        await compareAddons((await plan(session, given)).addons, session);
    },
    async apply(session, spec) {
      const given = dueOf(session, spec);
      if (given.length === 0) return;
      if (startsNode(session.mode) || spec.existing.stored === 'present') await applyAddons(session, given);
      else await listWithoutCluster(session, given);
      const record = await readRecord(session.host.target);
      const applied = { ...record?.applied, ...Object.fromEntries(notes.values()) };
      if (record) await session.converge([resource('record', CONTROL_PLANE_FILE, { record: { ...record, applied } })]);
    },
  };
}

async function plan(session: Session, given: Addon[]) {
  const api = await adminClient(session);
  const { addons: stored } = await fetchClusterSettings(api, session);
  const { change, copies } = await planAddons(api, session, stored ?? {}, { given });
  return { api, stored, change, copies, addons: { all: copies, given: change.given, prunes: !!stored } };
}

async function applyAddons(session: Session, given: Addon[]): Promise<void> {
  const { api, stored, change, copies, addons } = await plan(session, given);
  const store = (): Promise<void> => retry(session, () => storeCopies(api, copies, session));
  await session.perform([{ action: 'store', target: 'add-ons', hidden: true, perform: store }]);
  const settingsWith = (ids?: AddonIds): ApiObject =>
    configMap('kubeadm-config', ids ? { [ADDONS_KEY]: toYaml(ids) } : {});
  // The settings name them first, so that a rollout can prune or undo whatever a failed run has made.
  await session.prepare([
    resource('api-object', CLUSTER_SETTINGS, { from: settingsWith(stored), object: settingsWith(change.ids) }),
    resource('addons', 'addons', { ...addons, needs: [CLUSTER_SETTINGS] }),
  ]);
}

/** For the dry run of a cluster that is yet to be made. */
async function listWithoutCluster(session: Session, given: Addon[]): Promise<void> {
  const objects = given.flatMap(({ manifests }) => manifests.map(({ object }) => object));
  await session.perform(
    objects.map((object) => ({ action: 'create', target: objectName(object), perform: () => Promise.resolve(false) })),
  );
}
