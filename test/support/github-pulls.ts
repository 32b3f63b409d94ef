// The part of the stand-in GitHub that has pull requests, their reviews and labels, and commit statuses.
export interface Pull {
  repository: string;
  number: number;
  html_url: string;
  head: string;
  base: string;
  title: string;
  body?: string;
  draft?: boolean;
  labels?: string[];
  isClosed?: boolean;
}

export interface PostedReview {
  repository: string;
  number: number;
  commit_id?: string;
  event?: string;
  body: string;
  comments?: { path: string; line: number; side: string; body: string }[];
}

export interface Status {
  repository: string;
  sha: string;
  context: string;
  state: string;
  description: string;
}

export interface PullsState {
  pulls: Pull[];
  reviews: PostedReview[];
  statuses: Status[];
  /** Whether a list of pull requests ignores its `head`, as GitHub does with one that it cannot resolve. */
  ignoresHead: boolean;
  /** Whether every line of a review counts as outside the diff. */
  refusesLines: boolean;
}

interface Call {
  method: string;
  repository: string;
  /** The path below the repository. */
  rest: string;
  fields: Record<string, never>;
  permissions: Record<string, string>;
  forgeUrl: string;
}

/** The route below the repository, the status, and the answer. Undefined for a path that is not served here. */
export function servePulls(state: PullsState, call: Call): [string, number, object] | undefined {
  const { method, repository, rest, fields, permissions, forgeUrl } = call;
  const here = <T extends { repository: string }>(all: T[]) => all.filter((it) => it.repository === repository);
  const [, kind, key = '', part = ''] = /^\/(pulls|issues|statuses|commits)(?:\/(\w+)(\/\w+)?)?$/.exec(rest) ?? [];
  const names = { pulls: 'pull_number', issues: 'issue_number', statuses: 'sha', commits: 'ref' };
  if (kind === undefined) return undefined;
  const route = `/${kind}${key && `/{${names[kind]}}`}${part}`;
  const needed = kind === 'statuses' || kind === 'commits' ? 'statuses' : 'pull_requests';
  if (method !== 'GET' && permissions[needed] !== 'write')
    return [route, 403, { message: 'Resource not accessible by integration' }];
  const invalid: [string, number, object] = [route, 422, { message: 'Validation Failed' }];
  if (String(fields.body ?? '').length > 65_536 || String(fields.description ?? '').length > 140) return invalid;
  const number = Number(key);
  const showPull = ({ number, html_url, head: label, body, isClosed }: Pull) => ({
    ...{ number, html_url, body, state: isClosed ? 'closed' : 'open' },
    head: { label, ref: label.replace(/^.*?:/, '') },
  });
  const showReview = (review: PostedReview) => {
    const id = state.reviews.indexOf(review) + 1;
    return { id, body: review.body, html_url: `${forgeUrl}/${repository}/pull/${number}#pullrequestreview-${id}` };
  };
  const showStatus = ({ context, state, description }: Status) => ({ context, state, description });
  const sameHead = here(state.pulls).filter(({ head }) => head === fields.head);

  switch (`${method} ${route}`) {
    case 'GET /pulls': {
      const listed = (state.ignoresHead ? state.pulls : sameHead).filter(
        (it) => !it.isClosed || fields.state === 'all',
      );
      return [route, 200, listed.map(showPull)];
    }
    case 'POST /pulls': {
      if (sameHead.some(({ isClosed }) => !isClosed)) return invalid;
      const next = 100 + state.pulls.length;
      const pull = { repository, number: next, html_url: `${forgeUrl}/${repository}/pull/${next}`, ...fields } as Pull;
      state.pulls.push(pull);
      return [route, 201, showPull(pull)];
    }
    case 'POST /issues/{issue_number}/labels':
      Object.assign(here(state.pulls).find((it) => it.number === number) ?? {}, { labels: fields.labels });
      return [route, 200, []];
    case 'GET /pulls/{pull_number}/reviews':
      return [
        route,
        200,
        here(state.reviews)
          .filter((it) => it.number === number)
          .map(showReview),
      ];
    case 'POST /pulls/{pull_number}/reviews': {
      const review = { repository, number, ...fields } as PostedReview;
      if (state.refusesLines && review.comments?.length) return invalid;
      state.reviews.push(review);
      return [route, 200, showReview(review)];
    }
    case 'GET /commits/{ref}/statuses':
      return [
        route,
        200,
        here(state.statuses)
          .filter(({ sha }) => sha === key)
          .map(showStatus)
          .reverse(),
      ];
    case 'POST /statuses/{sha}': {
      const status = { repository, sha: key, ...fields } as Status;
      state.statuses.push(status);
      return [route, 201, showStatus(status)];
    }
    default:
      return undefined;
  }
}

/** One page of a list, and whether another follows. */
export function pageOf<T>(items: T[], { page = '1', per_page = '30' }: Record<string, string>) {
  const end = Number(page) * Math.min(100, Number(per_page));
  return {
    items: items.slice(end - Math.min(100, Number(per_page)), end),
    nextPage: end < items.length && Number(page) + 1,
  };
}
