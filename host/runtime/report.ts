import type { ResultUpdate } from '../../contract/result.ts';
import { shorten } from '../../contract/text.ts';

/** Collects what a step adds to the launch's result. It is reported whether or not the step then fails. */
export interface Report {
  /** Everything that was added so far. */
  values: ResultUpdate;
  add: (update: ResultUpdate) => void;
  warn: (warning: string) => void;
}

const MAX_WARNING_CHARACTERS = 2000;

export function createReport(): Report {
  const values: ResultUpdate = {};
  return {
    values,
    add: (update) => Object.assign(values, update),
    warn: (warning) => (values.warnings ??= []).push(shorten(warning, MAX_WARNING_CHARACTERS)),
  };
}

/** `survivors` are the pids of the processes that SIGKILL did not end. */
export function warnOfSurvivors(report: Report, survivors: number[]): void {
  if (survivors.length > 0) report.warn(`These processes could not be ended: ${survivors.join(', ')}.`);
}
