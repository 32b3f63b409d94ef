export interface LiveActivity {
  /** Temporal's id of the activity, within its run. */
  id: string;
  /** Whether it sends heartbeats often enough to learn within seconds that its workflow has closed. */
  hasFastHeartbeat: boolean;
}

/** The activities that this worker is running, by the id of their workflow run. */
export function createLiveActivities() {
  const byRun = new Map<string, LiveActivity[]>();
  const of = (runId: string) => byRun.get(runId) ?? [];
  return {
    of,
    /** Returns the function to call when the activity has ended. */
    add(runId: string, activity: LiveActivity) {
      byRun.set(runId, [...of(runId), activity]);
      return () => {
        const others = of(runId).filter((it) => it !== activity);
        if (others.length > 0) byRun.set(runId, others);
        else byRun.delete(runId);
      };
    },
  };
}
