import { publishedSchema, type Published } from '../../../contract/publish.ts';
import { countPublication } from '../../records/publications.ts';
import type { RunState } from '../../records/run-state.ts';

export function publicationOf({ runRecord: { publication } }: Pick<RunState, 'runRecord'>) {
  if (!publication) throw new Error('The record has nothing to publish for this run.');
  return publication;
}

/** Each part is recorded as soon as it is out, so that a failure of the next still reports it. */
export function recordPublished(state: RunState, part: Published): Promise<void> {
  return state.update((record, runRecord) => {
    const publication = publicationOf({ runRecord });
    publication.published = publishedSchema.parse({ ...publication.published, ...part });
    // A review is the last part to have the marker.
    if (state.request.publish?.review === undefined ? part.pullRequest : part.review)
      countPublication(record, publication.marker);
  });
}
