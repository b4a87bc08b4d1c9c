import { type Api, type Connect, hasStatus } from './api.ts';

/** Adds clients for an access with `orElse`. Each keeps to the credentials that the server has taken last. */
export const withOtherCredentials =
  (connect: Connect): Connect =>
  ({ orElse, ...access }) => {
    const first = connect(access);
    if (!orElse) return first;
    let both: [Api, Api] = [first, connect({ ...access, ...orElse })];
    const client: Api = {
      server: access.server,
      async call(...request) {
        const [tried, next] = both;
        try {
          return await tried.call(...request);
        } catch (error) {
          if (!hasStatus(error, 401, 403)) throw error;
          const reply = await next.call<never>(...request).catch((second: unknown) => {
            // A 401 says less than a 403.
            throw hasStatus(second, 401) ? error : second;
          });
          both = [next, tried];
          return reply;
        }
      },
      async *watch(path, signal) {
        const [tried, next] = both;
        try {
          yield* tried.watch(path, signal);
        } catch (error) {
          if (!hasStatus(error, 401, 403)) throw error;
          yield* next.watch(path, signal);
        }
      },
      withToken: (token) => (token ? first.withToken(token) : client),
      close: () => both.forEach((api) => api.close()),
    };
    return client;
  };
