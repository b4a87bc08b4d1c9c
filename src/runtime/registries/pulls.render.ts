import type { Resource } from '../../engine/resource.ts';
import { idsOf } from '../../registry/kinds.ts';

/**
 * Images are pulled before any change, but not before the runtime has its registries. So those come first, then the
 * images, and then all else. With `setUpByPull`, a phase that pulls images also sets the registries up.
 */
export function pullAfterRegistries(registries: Resource[], all: Resource[], setUpByPull = false): Resource[] {
  const images = all.find(({ kind }) => kind === 'image');
  if (!images || registries.length === 0) return all;
  const first = idsOf(registries);
  return all.map((item) => {
    if (item === images) return { ...item, kind: 'late-image', needs: first };
    const own = registries.find(({ id }) => id === item.id);
    if (!own) return { ...item, needs: [...(item.needs ?? []), images.id] };
    const phase = item.phase && setUpByPull ? [images.phase ?? [], item.phase].flat() : item.phase;
    return { ...own, phase };
  });
}
