import type { Review } from '../../contract/publish.ts';
import { markdownCode, shorten } from '../../contract/text.ts';
import { hiddenMarker, type Forge, type NewReview, type PostedReview } from '../forges/forge.ts';
import type { Repository } from '../git/git.ts';
import { placeComments } from './diff-lines.ts';
import { toSafeText } from './text.ts';

/** GitHub accepts 65,536 characters in one text, and limits how much is created in a minute. */
const MAX = { summary: 30_000, comment: 4000, comments: 50, body: 60_000 };

type Comment = NonNullable<Review['comments']>[number];

export interface ReviewSource {
  review: Review;
  marker: string;
  /** Has the commits. */
  repository: Repository;
  head: string;
  /** Where the pull request's diff begins. Without it, every comment goes into the summary. */
  mergeBase: string | undefined;
  secrets: string[];
}

/** Posts a review, unless the pull request has it already. */
export async function postReviewOnce(forge: Forge, pr: number, source: ReviewSource): Promise<PostedReview> {
  const find = () => forge.findReview(pr, source.marker);
  const earlier = await find();
  if (earlier) return earlier;
  return forge.postReview(pr, await composeReview(source)).catch(async (error: unknown) => {
    // Only the answer may have been lost.
    const found = await find().catch(() => undefined);
    if (found) return found;
    throw error;
  });
}

async function composeReview({
  review,
  marker,
  repository,
  head,
  mergeBase,
  secrets,
}: ReviewSource): Promise<NewReview> {
  const all = review.comments ?? [];
  const comments = all.slice(0, MAX.comments).map((it) => ({ ...it, body: toSafeText(it.body, secrets, MAX.comment) }));
  const { placed, outside } =
    mergeBase === undefined
      ? { placed: [], outside: comments }
      : await placeComments(repository, [mergeBase, head], comments);
  // A code span does not keep a bot from reading a mention in the path.
  const describe = ({ path, line, body }: Comment) =>
    `${markdownCode(`${toSafeText(path, secrets, 200)}:${line}`, 220)}\n\n${body}`;
  const dropped = all.length > comments.length ? [`${all.length - comments.length} more comments were left out.`] : [];
  const summary =
    toSafeText(review.body, secrets, MAX.summary) || (all.length === 0 ? 'The review has no remarks.' : '');
  return {
    ...{ commit: head, marker, comments: placed },
    bodyWith: (refused) => {
      const parts = [summary, ...dropped, ...[...outside, ...refused].map(describe)].filter(Boolean);
      return shorten([hiddenMarker(marker), parts.join('\n\n')].join('\n'), MAX.body);
    },
  };
}
