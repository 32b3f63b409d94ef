// The history events of messages and questions, which come between those of the steps.
import type { Question } from '../contract/activity.ts';
import { parseMessage } from '../contract/messages.ts';
import { firstPayload, type HistoryEvent } from './history.ts';
import type { Session } from './session.ts';

export interface Steering {
  /** The messages whose turn has not started. */
  waiting: string[];
  /** The startAgent activity that is under way, and how many of `waiting` it has. */
  starting?: { eventId: string; count: number };
  question?: Question;
  /** The event that scheduled the latest awaitQuestion activity. */
  questionEventId?: string;
}

export async function addSteeringEvent(session: Session, steering: Steering, event: HistoryEvent): Promise<Steering> {
  const { waiting, starting, questionEventId } = steering;
  const update = event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest?.input;
  if (update?.name === 'approve' || update?.name === 'deny') return { ...steering, question: undefined };
  if (update?.name === 'send')
    return { ...steering, waiting: [...waiting, parseMessage(await firstPayload(session, update.args)).text] };

  const { activityTaskScheduledEventAttributes: scheduled, activityTaskCompletedEventAttributes: completed } = event;
  const [name, eventId] = [scheduled?.activityType?.name, String(event.eventId)];
  if (name === 'awaitQuestion') return { ...steering, questionEventId: eventId };
  if (name === 'failLaunch') return { waiting };
  if (name === 'startAgent' && waiting.length > 0) {
    const { messageCount: count = 0 } = (await firstPayload(session, scheduled?.input)) as { messageCount?: number };
    return { ...steering, starting: { eventId, count } };
  }
  if (!completed) return steering;
  const completedId = String(completed.scheduledEventId);
  if (completedId === starting?.eventId) return { ...steering, waiting: waiting.slice(starting.count) };
  if (completedId !== questionEventId) return steering;
  const { question } = (await firstPayload(session, completed.result)) as { question?: Question };
  return { ...steering, question };
}
