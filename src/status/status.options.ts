import { TIMEOUT_OPTION, dryRunOption, fileArgument } from '../config/options.ts';

export const STATUS_OPTIONS = [{ ...TIMEOUT_OPTION, description: 'how long to wait for what hangs (default: 2.2s)' }];

export const SUPPORT_BUNDLE_OPTIONS = [fileArgument('supportBundle'), dryRunOption('supportBundle'), TIMEOUT_OPTION];
