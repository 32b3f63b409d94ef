import { z } from 'zod';
import { FAILURE_CODES } from './failure-codes.ts';
import { STEP_NAMES } from './step-names.ts';

export const failureSchema = z.object({
  code: z.enum(FAILURE_CODES),
  step: z.enum(STEP_NAMES).optional(),
  field: z.string().optional().describe("The request's field that is at fault."),
  message: z.string().describe('What was asked, and what was found.'),
  hint: z.string().optional().describe('What to do next.'),
  output: z.string().optional().describe('The last lines that the failed command printed.'),
});

export const baseSchema = z.object({
  ref: z.string().describe('What to compare with in the workspace, such as origin/main.'),
  branch: z.string(),
  commit: z.string(),
});

export const snapshotSchema = z.object({
  commit: z.string().describe('The whole working tree, with `head` as its only parent.'),
  ref: z.string(),
  repo: z.string().describe("A git repository on the worker's host that holds the commit."),
  files: z
    .array(z.object({ path: z.string(), status: z.enum(['added', 'modified', 'deleted']) }))
    .describe('The first of the files that differ from `head`.'),
  fileCount: z.int().describe('How many differ in all.'),
  omitted: z
    .array(z.string())
    .optional()
    .describe('Nested repositories and submodules whose work is not in the commit.'),
});

export const agentResultSchema = z.object({
  name: z.string().optional(),
  exitCode: z.int().optional(),
  signal: z.string().optional(),
  message: z.string().optional().describe('The last thing that it said.'),
  usage: z
    .object({ inputTokens: z.number(), cachedTokens: z.number(), outputTokens: z.number() })
    .optional()
    .describe('`cachedTokens` is the part of the input that came from a cache.'),
  costUsd: z.number().optional(),
  session: z.string().optional().describe('Its own id of the conversation, with which a resume goes on.'),
  denied: z
    .array(z.object({ tool: z.string(), input: z.string() }))
    .optional()
    .describe('The first of the tool calls that it was not allowed.'),
});

export const resultSchema = z.object({
  id: z.string(),
  run: z.int().optional().describe('1 for the launch, and one more for each resume.'),
  repo: z.string().optional(),
  pr: z.int().optional(),
  labels: z.record(z.string(), z.string()),
  state: z.enum(['preparing', 'running', 'completed', 'failed', 'stopped']),
  waiting: z.string().optional().describe('What the launch waits for, while no host has taken it.'),
  supersededBy: z.string().optional().describe('The newer launch of its group that stopped it.'),
  host: z.string().optional(),
  hostId: z.string().optional().describe("Names the host's own task queue."),
  executor: z.string().optional(),
  credentials: z.enum(['managed', 'inherit']).optional(),
  group: z.string().optional(),
  owner: z.string().optional(),
  workspace: z.string().optional().describe("The workspace's path on the executor."),
  dirty: z.boolean().optional().describe('Whether `head` is a private commit of uncommitted work.'),
  workspaceRemoved: z.boolean().optional(),
  branch: z.string().optional(),
  head: z.string().optional().describe('The verified commit that the work started from.'),
  base: baseSchema.optional(),
  warm: z
    .object({ spare: z.boolean(), ran: z.boolean() })
    .optional()
    .describe('Whether the workspace was a spare, and whether the warm script ran in this run.'),
  interactive: z.boolean().optional().describe('Whether the agent has a terminal to attach to.'),
  agent: agentResultSchema.optional(),
  snapshot: snapshotSchema.optional(),
  failure: failureSchema.optional(),
  outputs: z.record(z.string(), z.string()).optional(),
  warnings: z.array(z.string()),
  steps: z.array(z.object({ name: z.enum(STEP_NAMES), ms: z.number(), failed: z.literal(true).optional() })),
  ui: z.string().optional().describe("The launch's page in the Temporal UI."),
});

export const resultUpdateSchema = resultSchema.omit({ id: true, steps: true }).partial();

export type Failure = z.infer<typeof failureSchema>;
export type Snapshot = z.infer<typeof snapshotSchema>;
export type AgentResult = z.infer<typeof agentResultSchema>;
export type Base = z.infer<typeof baseSchema>;

/** A launch as far as it has come. What is not known yet is absent. */
export type Result = z.infer<typeof resultSchema>;

/** What one step adds to the result. */
export type ResultUpdate = z.infer<typeof resultUpdateSchema>;
