export const STEP_NAMES = [
  'pickHost',
  'provision',
  'clone',
  'fetchRef',
  'verifyHead',
  'syncWork',
  'fetchCompanions',
  'runSetup',
  'startAgent',
  'awaitAgent',
  'snapshot',
  'failLaunch',
] as const;

/** A step of a launch. Each step is a Temporal activity with the same name. */
export type StepName = (typeof STEP_NAMES)[number];
