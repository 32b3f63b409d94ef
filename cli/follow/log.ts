import type { Launch } from '../../client/index.ts';
import { toFailure } from '../../contract/failure.ts';
import type { Output } from '../io/output.ts';

/** After a run has ended, how long to wait for more output from a silent gateway. */
const IDLE_TIMEOUT_MS = 10_000;
const CANCELLED = 'cancelled';

/**
 * Prints one run's log. The agent's standard output goes to this command's standard output, except with --json.
 * Everything else goes to standard error.
 */
export function showLog(launch: Launch, run: number, output: Output, showsAgent: boolean) {
  const stop = new AbortController();
  let markAgentStarted = (): void => undefined;
  const agentStarted = new Promise<void>((resolve) => (markAgentStarted = resolve));
  let lastEntryAt = Date.now();
  let isRelaying = false;
  let isComplete = false;

  const done = (async () => {
    try {
      for await (const { source, stream, text } of launch.logEntries({ follow: true, run, signal: stop.signal })) {
        if (source === 'agent' && !showsAgent) continue;
        if (source === 'agent') await agentStarted;
        isRelaying = true;
        await output.relay(text, source === 'agent' && !output.isJson ? stream : 'stderr');
        isRelaying = false;
        lastEntryAt = Date.now();
      }
      isComplete = true;
    } catch (error) {
      if (stop.signal.reason === CANCELLED) return;
      output.note(
        `Going on without the output. ${stop.signal.aborted ? "The worker's gateway is unreachable." : toFailure(error).message}`,
      );
    }
  })();

  return {
    /** Starts printing the agent's output, which is held back until the startAgent step has been shown. */
    startAgentOutput: () => {
      markAgentStarted();
    },
    /** Stops showing the log, without a message. */
    cancel: () => {
      stop.abort(CANCELLED);
    },
    /** Waits for the rest of the output. Returns whether all of it was shown. */
    async finish(): Promise<boolean> {
      markAgentStarted();
      lastEntryAt = Date.now();
      const timer = setInterval(() => {
        if (!isRelaying && Date.now() - lastEntryAt > IDLE_TIMEOUT_MS) stop.abort();
      }, 100);
      await done;
      clearInterval(timer);
      return isComplete && showsAgent;
    },
  };
}
