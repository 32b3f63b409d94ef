import * as z from 'zod';
import { object } from './object-schemas.ts';

export const questionSchema = object({
  /** Names the question in `approve` and `deny`. */
  id: z.string().regex(/^q-[\da-f]{8}$/),
  /** The tool that the agent wants to use. */
  tool: z.string(),
  /** The call's input: the command if that is all, and otherwise JSON. Secrets are masked. */
  input: z.string(),
  /** True if `input` is only the first 4,000 characters. The raw log has the rest. */
  isCut: z.boolean().optional(),
});

export const activitySchema = object({
  /** `quiet` means that the agent has printed nothing for the worker's `timing.quiet`. */
  state: z.enum(['working', 'checking', 'needs-input', 'quiet']),
  /** When the run last printed something, in ISO 8601. */
  lastOutputAt: z.string().optional(),
  /** The agent's last tool call, or else the last line of output, up to 200 characters. */
  lastAction: z.string().optional(),
});

/** A request for permission that an agent is waiting on. */
export type Question = z.infer<typeof questionSchema>;
/** What a running launch is doing. */
export type Activity = z.infer<typeof activitySchema>;
