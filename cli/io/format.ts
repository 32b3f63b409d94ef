import { styleText } from 'node:util';
import { commandLine } from '../../contract/command-line.ts';
import { resumeAdvice } from '../../contract/messages.ts';
import type { Published } from '../../contract/publish.ts';
import type { Failure, Result, Snapshot } from '../../contract/result.ts';
import { hasEnded } from '../../contract/steps.ts';
import { firstFew, printable, shorten } from '../../contract/text.ts';
import { addUp, totalsOfRun } from '../../contract/usage.ts';
import { formatAmount, formatCount, formatDollars, formatSpan } from './amounts.ts';

export type Paint = (style: 'red' | 'green' | 'yellow' | 'dim' | 'bold', text: string) => string;

const FILE_COLOURS = { added: 'green', modified: 'yellow', deleted: 'red' } as const;

export function paintFor(stream: NodeJS.WriteStream): Paint {
  return stream.isTTY && stream.hasColors()
    ? (style, text) => styleText(style, text, { validateStream: false })
    : (_, text) => text;
}

export function describeFailure(
  { code, step, message, hint, output }: Failure,
  paint: Paint,
  withOutput = true,
): string {
  const lines = (text: string | undefined) =>
    text ? text.split(/\r?\n/).map((line) => printable(line.replaceAll('\t', '  '))) : [];
  return [
    `${paint('red', code)}${step ? ` in ${step}` : ''}: ${lines(message).join('\n  ')}`,
    ...lines(withOutput ? output : undefined).map((line) => paint('dim', `  | ${line}`)),
    ...lines(hint).map((line) => `  ${line}`),
  ].join('\n');
}

export function describeWarning(warning: string, paint: Paint): string {
  return `${paint('yellow', 'warning')}: ${printable(warning)}`;
}

export function describeResult(result: Result, paint: Paint): string {
  const { id, state, repo, pr, branch, head, base, host, workspace, agent, snapshot, labels, ui, failure, warnings } =
    result;
  const { check, published } = result;
  const rows = Object.entries({
    activity: describeActivity(result),
    'last action': result.activity?.lastAction,
    messages: result.waitingMessages === undefined ? undefined : `${result.waitingMessages} waiting`,
    waiting: result.waiting,
    'waiting for': result.waitingFor,
    'superseded by': result.supersededBy,
    repo: repo && (pr === undefined ? repo : `${repo} #${pr}`),
    from: result.from,
    'rerun of': result.rerunOf,
    tag: result.tag,
    branch,
    head,
    base: base && `${base.ref} at ${base.commit.slice(0, 12)}`,
    companions: Object.entries(result.companions ?? {})
      .map(([name, it]) => `${name} at ${it.head.slice(0, 12)}`)
      .join(', '),
    '.slipway.yaml': firstFew(result.repoConfig?.fields ?? []),
    task: result.task && shorten(result.task, 60),
    owner: result.owner,
    started: result.startedAt,
    ended: result.endedAt,
    host: host && [host, result.hostId && `(${result.hostId})`].join(' ').trim(),
    port: hasEnded(result) ? undefined : result.port?.toString(),
    executor: result.executor === 'local' ? undefined : result.executor,
    workspace: workspace && (result.workspaceRemoved ? `${workspace} (removed)` : workspace),
    agent:
      agent &&
      [agent.name, agent.signal ? `ended by ${agent.signal}` : `exited with ${String(agent.exitCode)}`]
        .join(' ')
        .trim(),
    spent: describeUsage(agent),
    'all runs': describeAllRuns(result),
    refused: firstFew(result.network?.denied ?? []),
    said: agent?.message && shorten(agent.message.replace(/\s+/g, ' '), 300),
    snapshot:
      snapshot &&
      `${snapshot.commit.slice(0, 12)}, ${snapshot.fileCount} changed ${snapshot.fileCount === 1 ? 'file' : 'files'}`,
    checkpoint: result.checkpoint && `${result.checkpoint.takenAt}, ${result.checkpoint.ageSeconds} s before the end`,
    storage:
      result.storage &&
      (result.storage.isSafe
        ? 'all uploaded at the end'
        : `not yet uploaded at the end: ${result.storage.pending.join(', ')}`),
    check: check && `${check.passed ? 'passed' : 'failed'} at attempt ${check.attempts}`,
    pushed: published?.unchanged ? 'nothing, since nothing was changed' : published?.branch,
    'pull request': published?.pullRequest?.url,
    review: published?.review?.url,
    labels: Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(' '),
    ui,
  });
  return [
    `${paint('bold', printable(id))} ${state}`,
    ...table(rows.flatMap(([name, value]) => (value ? [[`  ${name}`, value]] : []))),
    ...warnings.map((warning) => describeWarning(warning, paint)),
    ...describeUndelivered(result, paint),
    ...describeQuestion(result, paint),
    ...(failure ? [describeFailure(failure, paint)] : []),
  ].join('\n');
}

/** The last line is the address of the pull request or the review, if there is one. */
export function describePublished({ branch, commit, unchanged, pullRequest, review }: Published = {}): string[] {
  return [
    ...(unchanged ? ['The agent changed nothing, so nothing was pushed.'] : []),
    ...(branch === undefined ? [] : [`Pushed to ${branch}, as ${commit?.slice(0, 12) ?? ''}.`]),
    ...[review?.url, pullRequest?.url].filter((url) => url !== undefined),
  ].map(printable);
}

export function describeUsage({ usage, costUsd }: Result['agent'] = {}): string {
  return [
    ...(usage ? [`${formatCount(usage.inputTokens)} tokens in`, `${formatCount(usage.outputTokens)} out`] : []),
    ...(costUsd ? [formatDollars(costUsd)] : []),
  ].join(', ');
}

export function describeProxy({ spend, network }: Result): string[] {
  return [
    ...(spend?.tokens ? [`The launch has spent ${describeSpend(spend)}.`] : []),
    ...(network?.denied.length ? [`The network was closed to ${printable(firstFew(network.denied))}.`] : []),
  ];
}

/** What the launch proxy has counted. Empty if no model was called. */
function describeSpend(spend: Result['spend']): string {
  if (!spend?.tokens) return '';
  return `${formatCount(spend.tokens)} tokens${spend.usd === undefined ? '' : `, ${formatDollars(spend.usd)}`}`;
}

function describeAllRuns({ runs = [], spend }: Result): string {
  const { tokens, usd } = addUp(runs.map(({ usage }) => totalsOfRun(usage)));
  if (runs.length < 2 || tokens.known + usd.known === 0) return describeSpend(spend);
  return `${formatAmount(tokens, formatCount)} tokens, cost ${formatAmount(usd, formatDollars)}`;
}

function describeActivity({ activity }: Result): string | undefined {
  const { state, lastOutputAt } = activity ?? {};
  return lastOutputAt ? `${state ?? ''}, last output ${formatSpan(Date.now() - Date.parse(lastOutputAt))} ago` : state;
}

/** The whole question, and the commands that answer it. */
export function describeQuestion({ id, question }: Result, paint: Paint): string[] {
  if (!question) return [];
  return [
    `${paint('yellow', 'question')} ${question.id}: the agent asks to use ${printable(question.tool)}`,
    ...question.input.split('\n').map((line) => `  | ${printable(line.replaceAll('\t', '  '))}`),
    ...(question.isCut ? [`  This is only the start. \`${commandLine('logs', id, '--raw')}\` has all of it.`] : []),
    ...['approve', 'deny'].map((command) => `  ${commandLine(command, id, question.id)}`),
  ];
}

export function describeUndelivered({ id, undelivered }: Result, paint: Paint): string[] {
  if (!undelivered) return [];
  return [
    describeWarning(`These messages got no turn. ${resumeAdvice(id)}`, paint),
    ...undelivered.map((text) => `  | ${printable(shorten(text.replace(/\s+/g, ' '), 300))}`),
  ];
}

export function describeFiles({ files, fileCount }: Pick<Snapshot, 'files' | 'fileCount'>, paint: Paint): string[] {
  const shown = files.slice(0, 20);
  const lines = shown.map(
    ({ path, status }) => `  ${paint(FILE_COLOURS[status], status.padEnd(8))}  ${printable(path)}`,
  );
  return fileCount > shown.length ? [...lines, `  and ${fileCount - shown.length} more`] : lines;
}

/** Formats rows as aligned columns. Control characters are made printable, so a cell cannot span several lines. */
export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const width = (column: number) => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const widths = (cells[0] ?? []).map((_, column) => width(column));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor((ms % 60_000) / 1000)} s`;
}
