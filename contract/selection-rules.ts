// Which of the fields that select a commit may be given together.
import { invalidRequest } from './failure.ts';
import { SELECTION_FIELDS, type RequestChanges } from './request.ts';

export function checkSelection(request: RequestChanges): void {
  const { tag, commit, expectSha, contribution } = request;
  const other = (['pr', 'contribution', 'branch', 'commit'] as const).find((field) => request[field] !== undefined);
  if (tag !== undefined && other !== undefined) {
    const hint =
      other === 'commit' ? 'To insist on the commit of the tag, use --expect-sha.' : 'Give only one of them.';
    throw invalidRequest('tag', `selects a commit, and so does \`${other}\`.`, hint);
  }
  requireSameCommit(['expectSha', expectSha], ['contribution.headSha', contribution?.headSha]);
  requireSameCommit(['commit', commit], ['contribution.headSha', contribution?.headSha]);
  requireSameCommit(['expectSha', expectSha], ['commit', commit]);
}

/** A request with `from` takes its selection from that launch. */
export function checkSourceFields(request: RequestChanges): void {
  const field = SELECTION_FIELDS.find((name) => name !== 'repo' && request[name] !== undefined);
  if (field !== undefined)
    throw invalidRequest(field, 'cannot be given with `from`, which takes it from that launch.', 'Leave it out.');
}

type CommitField = [name: string, commit: string | undefined];

function requireSameCommit([field, one = '']: CommitField, [otherField, other = '']: CommitField): void {
  if (!one.startsWith(other) && !other.startsWith(one))
    throw invalidRequest(field, `differs from ${otherField}, ${other}.`, 'Leave it out.');
}
