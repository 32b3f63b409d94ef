// An orchestrator's own workflow, which runs a check on several pull requests as child launches.
import { runLaunch } from 'slipway/workflows';

export interface Batch {
  repo: string;
  prs: number[];
  command: string[];
  /** The task queue that Slipway's workers poll. Default: `slipway`. */
  taskQueue?: string;
}

/** Returns the state or the failure code of each pull request. */
export async function checkPullRequests({ repo, prs, command, taskQueue }: Batch): Promise<string[]> {
  return Promise.all(
    prs.map(async (pr) => {
      const { state, failure } = await runLaunch({ repo, pr, agent: { command } }, { taskQueue });
      return failure?.code ?? state;
    }),
  );
}
