// What an agent is told about its launch, beside its task.
import { join } from 'node:path';
import * as z from 'zod';
import { reviewFileOf, reviewSchema } from '../../contract/publish.ts';
import { sparseFolders } from '../../contract/sparse.ts';
import type { RunContext } from '../context/run-context.ts';
import { companionsFolderOf } from '../machines/location.ts';
import { hasAgentStarted } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';

/** The paragraphs that go between a named agent's task and Slipway's instructions. */
export function briefingFor(run: Pick<RunContext, 'state' | 'location'>): string[] {
  const { request, record } = run.state;
  const paragraphs = [];
  if (record.start?.work && !record.runs.some(hasAgentStarted))
    paragraphs.push('The files already hold uncommitted work from an earlier launch. `git diff HEAD` shows it.');
  if (request.sparse)
    paragraphs.push(
      `This is a sparse checkout of ${sparseFolders(request.sparse).join(', ')}. \`git show HEAD:PATH\` prints a file that is not on disk.`,
    );
  paragraphs.push(...describeSyncs(run.state));
  const companions = Object.keys(request.companions ?? {}).map(
    (name) => `- ${join(companionsFolderOf(run.location), name)}`,
  );
  if (companions.length > 0)
    paragraphs.push(
      ['You may also read these other repositories. Do not change them: that would be lost.', ...companions].join('\n'),
    );
  return [...paragraphs, ...describeRequiredFiles(request)];
}

/** For an agent whose conversation began in another workspace. */
export function describeRecreation({ workspace }: Pick<RunContext, 'workspace'>): string {
  return `The workspace was recreated from saved files, and is now at ${workspace}. Your latest changes, and any ignored files, may be missing: look before you go on.`;
}

function describeRequiredFiles(request: RunState['request']): string[] {
  const describe = (what: string, schema: object) =>
    `Write ${what}, as JSON that is valid for this JSON Schema: ${JSON.stringify(schema)}`;
  const review = reviewFileOf(request);
  return [
    ...Object.entries(request.outputSchemas ?? {}).map(([path, schema]) => describe(`the file ${path}`, schema)),
    ...(review === undefined
      ? []
      : [
          describe(
            `your review of the pull request to the file ${review}`,
            z.toJSONSchema(reviewSchema, { io: 'input' }),
          ),
        ]),
  ];
}

/** Describes the syncs since an agent last ran. A run may have failed between its sync and its agent. */
export function describeSyncs({ record: { runs } }: RunState): string[] {
  return runs.slice(runs.findLastIndex(hasAgentStarted) + 1).flatMap(({ sync }) => {
    if (!sync?.done) return [];
    const { commit, previousHead, conflicts } = sync.done;
    if (commit === previousHead) return [];
    const summary =
      sync.target === 'base'
        ? `The base branch, at ${commit}, was merged into the files.`
        : `The branch has moved from ${previousHead} to ${commit}, and the work so far was merged onto that commit.`;
    const advice =
      'These files conflict. Resolve them first. Between conflict markers, the first side is that commit, and the second is the work so far. If some cannot hold markers, a file named SYNC-CONFLICTS-*.txt explains those.';
    return [
      conflicts.length === 0 ? summary : [`${summary} ${advice}`, ...conflicts.map((path) => `- ${path}`)].join('\n'),
    ];
  });
}
