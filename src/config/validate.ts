import { DEFAULT_CONFIG } from '../support/paths.ts';
import { validateFields, validateFlags, requireValidSettings } from '../kubelet/validate.ts';
import { type Config, originOf } from './config.ts';
import { discoverySpecOf } from './discovery-spec.ts';
import { nodeSpecOf } from './node-spec.ts';
import { invalidConfig } from './problems.ts';

/** Finds what is wrong across a config's documents, as far as that needs no host. Gives the kinds that it holds. */
export function validateConfig(config: Config): string[] {
  const kinds = Object.keys(config.documents);
  if (kinds.length === 0) throw invalidConfig([`${DEFAULT_CONFIG}: no such file`], 'Name a file with --config.');
  discoverySpecOf(config);
  const { given, extraArgs, kubeletConfig } = nodeSpecOf(config);
  const version = given.kubeletVersion?.value;
  const origin = (field: string): string => originOf(config, 'KubeletConfiguration', field);
  const problems = version
    ? [...validateFlags(extraArgs, version), ...validateFields(kubeletConfig, version, origin)]
    : [];
  requireValidSettings(problems);
  return kinds;
}
