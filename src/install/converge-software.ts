import type { Config } from '../config/config.ts';
import { installSpecOf } from './install-spec.ts';
import { plainMode } from '../config/mode.ts';
import type { Mode } from '../engine/mode.ts';
import { type Session, withEngine } from '../engine/session.ts';
import { type Bundle, openBundle } from './bundle/read.observe.ts';
import { type InstallGoal, observeInstall } from './install.observe.ts';
import { observeLinks } from './links.observe.ts';
import { type Installation, downloadResources, importResources, softwareResources } from './install.render.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import type { Run } from '../engine/run.ts';
import { DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import { inBackground } from '../support/waiting.ts';
import { withStore } from './prune.apply.ts';

export type ChooseGoal = (session: Session, bundle: Bundle | undefined) => Promise<InstallGoal>;

/**
 * Installs what a host lacks, as a change of its own with its own journal: it verifies nothing of the command that it
 * is part of, and so must not finish that command's killed run.
 */
export function convergeSoftware(outer: Run, config: Config, within: Mode, choose: ChooseGoal): Promise<Installation> {
  const { dryRun, isPreview, filesOnly, keepsNoHistory } = within;
  const mode = plainMode('install', [], { dryRun, isPreview, filesOnly, keepsNoHistory });
  const run = filesOnly ? { ...outer, host: { ...outer.host, initSystem: () => Promise.resolve(undefined) } } : outer;
  const spec = installSpecOf(config);
  return withEngine(run, RESOURCE_KINDS, mode, (session) =>
    withStore(session, async () => {
      const bundle = spec.bundle && (await openBundle(session, spec.bundle));
      const installation = await observeInstall(session, spec, await choose(session, bundle), bundle);
      if (installation.containerd?.isComing && !dryRun && !filesOnly) void inBackground(loadClients(session));
      await session.prepare(downloadResources(installation));
      const links = await observeLinks(session, installation.releases);
      await session.converge([...softwareResources(installation, links), ...importResources(installation)]);
      return installation;
    }),
  );
}

/** The clients of systemd and of the runtime are slow to load, which is best done while the network is awaited. */
async function loadClients({ host }: Run): Promise<void> {
  await (await host.initSystem())?.status('containerd');
  (await host.cri(DEFAULT_CRI_SOCKET)).close();
}
