import { CREDENTIAL_NAMES, credentialEntry, credentialPath } from '../../control-plane/pki-plan.ts';
import type { Component } from '../../control-plane/static-pod.ts';
import type { Cri } from '../../host/cri/cri.ts';
import { type Run, recordChanges } from '../run.ts';
import { containersOf } from './watch.ts';

const GRACE_SECONDS = 10;

/** The files of the certificates that a component reads. */
export const certificatesOf = (component: Component, certificatesDir: string): string[] =>
  CREDENTIAL_NAMES.filter((name) => credentialEntry(name).usedBy === component).map(
    (name) => credentialPath(name, certificatesDir) + (credentialEntry(name).file ? '.crt' : ''),
  );

/** Stops a component that is older than one of its certificates, for the kubelet to start again. Says whether it did. */
export async function restartIfStale(
  run: Run,
  cri: Cri,
  component: Component,
  certificatesDir: string,
): Promise<boolean> {
  const files = await Promise.all(certificatesOf(component, certificatesDir).map((path) => run.host.target.stat(path)));
  const newest = Math.max(...files.map((file) => file?.modifiedAt ?? 0).filter((time) => time <= Date.now()));
  const stale = containersOf(await cri.listContainers(), component).filter(
    ({ state, createdAt }) => state === 'running' && createdAt < newest,
  );
  if (stale.length === 0) return false;
  run.reporter.step(`Restarting ${component}, which has new certificates`);
  for (const { id } of stale) await cri.stopContainer(id, GRACE_SECONDS);
  recordChanges(run, [{ action: 'restart', target: component }]);
  return true;
}
