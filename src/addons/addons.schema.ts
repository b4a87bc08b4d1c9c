import { list, text } from '../config/schemas/basics.ts';

export const ADDON_CONFIG_FIELDS = { addons: list(text()) };
