import type { Environment } from '../../system/home.ts';
import { forgeFetch } from '../credentials/forge-fetch.ts';

/** A forge's REST API. A route is a method and a path, with `{name}` for each parameter that goes into the path. */
export interface RestApi {
  call: <T>(route: string, parameters?: object, options?: CallOptions) => Promise<T>;
  /** Yields the items of a list, and asks for each page only when it is needed. */
  list: <T>(route: string, parameters?: object, options?: CallOptions) => AsyncIterable<T>;
}

interface CallOptions {
  /** Whether sending the call twice does no harm. Default: true. */
  isRepeatable?: boolean;
  /** Default: 'write'. */
  rights?: 'write' | 'status';
}

export interface Paging {
  /** The parameter for the size of a page, with the most that the forge allows. */
  size: Record<string, number>;
  /** Whether a page that was not empty has another after it. */
  hasNext: (headers: Record<string, unknown>) => boolean;
}

export interface RestOptions {
  baseUrl: string;
  /** The parameters that every route has, such as the repository's name. */
  common: object;
  paging: Paging;
  token: (rights: 'write' | 'status') => Promise<string>;
  env: Environment;
  /** See `forgeFetch`. */
  maxWaitMs: number | undefined;
  signal: AbortSignal;
}

const MAX_PAGES = 1000;

export function openRestApi({ baseUrl, common, paging, token, env, signal, maxWaitMs }: RestOptions): RestApi {
  async function send(
    route: string,
    parameters: object | undefined,
    { isRepeatable, rights = 'write' }: CallOptions = {},
  ) {
    // Octokit's client suits any JSON API. It is imported lazily, since most workers never need it.
    const { request } = await import('@octokit/request');
    const headers = {
      accept: 'application/json',
      authorization: `Bearer ${await token(rights)}`,
      'user-agent': 'slipway',
    };
    const fetch = forgeFetch(env, signal, { isRepeatable, maxWaitMs });
    const given = Object.entries({ ...common, ...parameters }).filter(([, value]) => value !== undefined);
    const response = await request(route, { ...Object.fromEntries(given), baseUrl, headers, request: { fetch } });
    return { data: response.data as unknown, headers: response.headers };
  }

  return {
    call: async <T>(route: string, parameters?: object, options?: CallOptions) =>
      (await send(route, parameters, options)).data as T,
    // Pages are counted, and the forge's links are not followed: the token goes only to the configured address.
    async *list<T>(route: string, parameters?: object, options?: CallOptions) {
      for (let page = 1; page <= MAX_PAGES; page++) {
        const { data, headers } = await send(route, { ...parameters, ...paging.size, page }, options);
        if (!Array.isArray(data)) throw new Error('the answer is no list');
        yield* data as T[];
        if (data.length === 0 || !paging.hasNext(headers)) return;
      }
      throw new Error(`the list has more than ${MAX_PAGES} pages`);
    },
  };
}

export function hasNextLink({ link }: Record<string, unknown>): boolean {
  return typeof link === 'string' && /\brel="next"/.test(link);
}
