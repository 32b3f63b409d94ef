import { join } from 'node:path';
import { objectFormatOf } from '../git/git.ts';
import { readFrom } from '../git/objects.ts';
import { addCuts, readCuts } from '../git/shallow.ts';
import { runBeside } from '../context/run-after-close.ts';
import { startProcess } from '../context/start-process.ts';
import type { Run } from '../context/run-context.ts';
import { gitDirIn } from './stages.ts';

interface Check {
  command: string;
  commit: string;
  /** The git directory that says where the commit's history ends. */
  historyOf: string;
  folder: string;
  operationId: string;
  verb: 'applied' | 'pushed';
}

/** Runs the user's check in a temporary checkout of a commit, with the launch's environment and no lease. */
export async function verify(
  run: Run,
  { command, commit, historyOf, folder, operationId, verb }: Check,
): Promise<void> {
  const { machine, git } = run;
  const cwd = join(folder, 'verify');
  const ready = join(cwd, '.git', 'slipway-ready');
  if (!(await machine.kindOf(ready))) {
    await machine.remove(cwd);
    await git.outside.run(['init', '--quiet', '--template=', objectFormatOf(commit), cwd]);
    await readFrom(machine, join(cwd, '.git'), [gitDirIn(folder)]);
    await addCuts(machine, join(cwd, '.git'), await readCuts(machine, historyOf));
    await git.checkout(cwd).run(['switch', '--quiet', '--detach', commit]);
    await machine.write(ready, '');
  }
  const subject = `Nothing was ${verb}: the verify command`;
  const wording = { subject, failed: 'VERIFY_FAILED', timedOut: 'VERIFY_FAILED', timeoutField: 'setup' } as const;
  const process = { argv: ['/bin/sh', '-ec', command], cwd, env: { SLIPWAY_WORKSPACE: cwd } };
  await runBeside(run, operationId, 'verify', wording, (beside) =>
    startProcess(beside, { ...process, name: 'verify', timeout: run.request.timeouts.setup }),
  );
}
