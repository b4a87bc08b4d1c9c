import type { ApiObject } from '../support/object.ts';

export interface Manifest {
  object: ApiObject;
  /** FILE:LINE. */
  origin: string;
}

export interface Addon {
  /** That of its file without the ending, or of its folder. */
  name: string;
  manifests: Manifest[];
}

/** The manager of the fields that add-ons set. */
export const MANAGER = 'nodeboot-addon';

/** On the objects that an add-on has created. One that it has only changed, such as CoreDNS, is never pruned. */
export const CREATED_LABEL = 'nodeboot/created-by-addon';

export const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));

/** The same for one object in any version of its API. */
export const keyOf = ({ apiVersion, kind, metadata }: ApiObject, namespace = metadata.namespace ?? 'default'): string =>
  [groupOf(apiVersion), kind, namespace, metadata.name].join('/');

export const isManaged = ({ metadata }: ApiObject): boolean =>
  (metadata.managedFields as { manager?: string }[] | undefined)?.some(({ manager }) => manager === MANAGER) ?? false;
