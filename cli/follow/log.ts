import type { Launch } from '../../client/index.ts';
import { toFailure } from '../../contract/failure.ts';
import type { Output } from '../io/output.ts';

/** How long the end of a run waits for a gateway that has gone quiet. */
const PATIENCE_MS = 10_000;
const LEFT = 'left';

/** Shows one run's output beside its steps. The agent's standard output is this command's; all else is its telling. */
export function showLog(launch: Launch, run: number, output: Output, showsAgent: boolean) {
  const stop = new AbortController();
  let release = (): void => undefined;
  const agentStarted = new Promise<void>((resolve) => (release = resolve));
  let lastHeard = Date.now();
  let isRelaying = false;
  let isWhole = false;

  const done = (async () => {
    try {
      for await (const { source, stream, text } of launch.logEntries({ follow: true, run, signal: stop.signal })) {
        if (source === 'agent' && !showsAgent) continue;
        if (source === 'agent') await agentStarted;
        isRelaying = true;
        await output.relay(text, source === 'agent' && !output.isJson ? stream : 'stderr');
        isRelaying = false;
        lastHeard = Date.now();
      }
      isWhole = true;
    } catch (error) {
      if (stop.signal.reason === LEFT) return;
      output.note(
        `Going on without the output. ${stop.signal.aborted ? "The worker's gateway is out of reach." : toFailure(error).message}`,
      );
    }
  })();

  return {
    /** Lets the agent's output through, now that its start has been shown. */
    release: () => {
      release();
    },
    leave: () => {
      stop.abort(LEFT);
    },
    /** Waits for the rest of the output. Returns whether all of it was shown. */
    async finish(): Promise<boolean> {
      release();
      lastHeard = Date.now();
      const timer = setInterval(() => {
        if (!isRelaying && Date.now() - lastHeard > PATIENCE_MS) stop.abort();
      }, 100);
      await done;
      clearInterval(timer);
      return isWhole && showsAgent;
    },
  };
}
