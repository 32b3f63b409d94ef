/** What Slipway needs of a forge's API, for one repository. A method that fails throws an Octokit error. */
export interface Forge {
  /** Reads the repository, which fails unless the token is accepted. */
  ping: () => Promise<unknown>;
  /** Lists the pull requests that come from a branch, newest first. */
  listPullRequests: (head: Head, state: 'open' | 'all') => AsyncIterable<PullRequest>;
  openPullRequest: (draft: NewPullRequest) => Promise<PullRequest>;
  /** Returns the labels that the forge does not have, and does not create. */
  addLabels: (number: number, labels: string[]) => Promise<string[]>;
  /** The review whose text has this marker, on any page of the list. */
  findReview: (number: number, marker: string) => Promise<PostedReview | undefined>;
  /** Posts a review that neither approves nor asks for changes. Call it only if `findReview` has found none. */
  postReview: (number: number, review: NewReview) => Promise<PostedReview>;
  /** The latest status of that name. */
  findStatus: (commit: string, name: string) => Promise<{ description: string } | undefined>;
  setStatus: (commit: string, status: CommitStatus) => Promise<void>;
}

/** A branch, and the path of the repository that it is in, such as `acme/app`. */
export interface Head {
  path: string;
  branch: string;
}

export interface PullRequest {
  number: number;
  url: string;
  body: string;
}

export interface NewPullRequest {
  head: Head;
  base: string;
  title: string;
  body: string | undefined;
  draft: boolean;
}

/** A comment on a line that the pull request's diff shows. */
export interface LineComment {
  path: string;
  line: number;
  body: string;
  /** The file's path before the pull request. */
  oldPath: string;
  /** The line's number before the pull request. Absent for a line that it adds. */
  oldLine?: number;
}

export interface NewReview {
  /** The commit that was reviewed. */
  commit: string;
  /** The start of the hidden text by which the review is found again. See `hiddenMarker`. */
  marker: string;
  comments: LineComment[];
  /** The review's text, with its marker, given the comments that the forge would not put on their lines. */
  bodyWith: (refused: LineComment[]) => string;
}

export interface PostedReview {
  id: number;
  url: string;
}

export interface CommitStatus {
  name: string;
  state: 'pending' | 'success' | 'failure' | 'stopped';
  /** At most 140 characters. */
  description: string;
  /** The pull request that the commit is the head of. */
  pr?: number;
}

/** A line of Markdown that no forge shows. */
export function hiddenMarker(marker: string): string {
  return `<!-- slipway:${marker} -->`;
}

export async function findFirst<T>(
  items: AsyncIterable<T>,
  isMatch: (item: T) => boolean = () => true,
): Promise<T | undefined> {
  for await (const item of items) if (isMatch(item)) return item;
  return undefined;
}
