import { ApiBusy, ApiError } from '../../src/kube/api.ts';

/** Has a machine's writes pass a webhook. `admit` gets a write's method and path, and refuses by giving a status and a message. */
export function withWebhook(machine, admit) {
  const guarded = (api) => ({
    ...api,
    async call(method, path, options) {
      const [status, detail] = (method !== 'GET' && admit({ method, path })) || [];
      if (!status) return api.call(method, path, options);
      const Refusal = status === 429 || status >= 500 ? ApiBusy : ApiError;
      throw new Refusal(status, `${api.server} answered ${status}: ${detail}`);
    },
  });
  machine.intercept = (context) => ({ ...context, connect: (access) => guarded(context.connect(access)) });
}
