import type { Kind } from '../engine/resource.ts';
import { type Images, kind as image } from './image.kind.ts';

/** Images that are pulled in their turn, since the pull needs other resources. An undo leaves them. */
export const kind: Kind<Images> = { ...image, isPrerequisite: false };
