import { type NodeOption, optionsOfNode } from '../config/node-options.ts';
import type { State } from '../state/state.ts';
import { CONFIG_ROOT } from '../support/paths.ts';
import { redactor } from '../support/redaction.ts';

export interface ShownOption extends NodeOption {
  /** The command that gave it, or the folder of config files. */
  source: string;
}

/** The options that the node has, without secrets. */
export function showOptions({ command, inputs, overrides = inputs }: State): ShownOption[] {
  const given = optionsOfNode(command, overrides);
  const redact = redactor([]);
  return optionsOfNode(command, inputs).map(({ name, value }) => ({
    name,
    // A secret is told by its name as well as by its shape.
    value: redact(`${name}=${value}`).replace(/^[^=]*=/, ''),
    source: given.some((item) => item.name === name && item.value === value) ? `nodeboot ${command}` : CONFIG_ROOT,
  }));
}
