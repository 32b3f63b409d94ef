export const STEP_NAMES = [
  'pickHost',
  'provision',
  'clone',
  'fetchRef',
  'verifyHead',
  'syncWork',
  'preparePublish',
  'fetchCompanions',
  'runSetup',
  'startAgent',
  'awaitAgent',
  'runCheck',
  'snapshot',
  'publish',
  'failLaunch',
] as const;

/** A step of a launch. Each step is a Temporal activity with the same name. */
export type StepName = (typeof STEP_NAMES)[number];
