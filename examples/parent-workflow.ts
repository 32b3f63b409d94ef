// An orchestrator's own workflow, which runs a check on several pull requests as child launches.
import { failedLaunch, startLaunch } from 'slipway/workflows';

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
      const launch = await startLaunch({ repo, pr, agent: { command } }, { taskQueue });
      try {
        return (await launch.result()).state;
      } catch (error) {
        const code = failedLaunch(error)?.failure?.code;
        if (code === undefined) throw error;
        return code;
      }
    }),
  );
}
