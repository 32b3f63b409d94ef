import { join } from 'node:path';
import { objectFormatOf } from '../git/git.ts';
import { addCuts, readCuts } from '../git/shallow.ts';
import { runBeside } from '../runs/beside.ts';
import { startProcess } from '../runs/processes.ts';
import type { Run } from '../runs/run.ts';
import type { UserRepository } from '../worktrees/repository.ts';
import type { Change } from './apply-land.ts';

const WORDING = {
  subject: 'Nothing was applied: the verify command',
  failed: 'VERIFY_FAILED',
  timedOut: 'VERIFY_FAILED',
  timeoutField: 'setup',
} as const;

interface Check {
  command: string;
  folder: string;
  operationId: string;
}

/** Runs the user's check in a temporary checkout of what is about to be applied, with the launch's environment. */
export async function verify(
  run: Run,
  repo: UserRepository,
  { to, gitDir }: Change,
  { command, folder, operationId }: Check,
): Promise<void> {
  const { machine, git } = run;
  const cwd = join(folder, 'verify');
  const ready = join(cwd, '.git', 'slipway-ready');
  if (!(await machine.kindOf(ready))) {
    await machine.remove(cwd);
    await git.outside.run(['init', '--quiet', '--template=', objectFormatOf(to), cwd]);
    await machine.write(join(cwd, '.git/objects/info/alternates'), `${join(gitDir, 'objects')}\n`);
    await addCuts(machine, join(cwd, '.git'), await readCuts(machine, repo.common));
    await git.checkout(cwd).run(['switch', '--quiet', '--detach', to]);
    await machine.write(ready, '');
  }
  const argv = ['/bin/sh', '-ec', command];
  await runBeside(run, operationId, 'verify', WORDING, (beside) =>
    startProcess(beside, {
      name: 'verify',
      argv,
      cwd,
      env: { SLIPWAY_WORKSPACE: cwd },
      timeout: run.request.timeouts.setup,
    }),
  );
}
