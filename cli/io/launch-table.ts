import stringWidth from 'string-width';
import type { Listed } from '../../contract/list.ts';
import { repoName } from '../../contract/repo.ts';
import { hasEnded } from '../../contract/steps.ts';
import { printable, shorten } from '../../contract/text.ts';
import { addUp, totalsOfRun } from '../../contract/usage.ts';
import { generatedBranchOf } from '../../system/launch-name.ts';
import { formatAmount, formatDollars, formatSpan } from './amounts.ts';
import { paintFor } from './format.ts';

interface Column {
  title: string;
  cell: (launch: Listed, isOnTerminal: boolean) => string | undefined;
  /** On a narrow terminal, the columns with the highest rank are left out first. */
  rank: number;
  /** The width to which the column may be cut. Default: it is never cut. */
  minWidth?: number;
}

/** Scripts may read the first six by their position. */
const COLUMNS: Column[] = [
  { title: 'ID', rank: 0, cell: ({ id }) => id },
  { title: 'STATE', rank: 0, cell: describeState },
  { title: 'SELECTION', rank: 6, minWidth: 16, cell: describeSelection },
  { title: 'HEAD', rank: 9, cell: ({ head }) => head?.slice(0, 12) },
  { title: 'HOST', rank: 8, cell: ({ host }) => host },
  { title: 'REPO', rank: 7, cell: ({ repo }, isOnTerminal) => (isOnTerminal ? repo && repoName(repo) : repo) },
  { title: 'AGE', rank: 3, cell: ({ cursor }) => formatSpan(Date.now() - parseInt(cursor)) },
  { title: 'TIME', rank: 5, cell: describeDuration },
  { title: 'FILES', rank: 4, cell: ({ snapshot }) => snapshot?.fileCount.toString() },
  { title: 'COST', rank: 2, cell: describeCost },
  { title: 'ACTIVITY', rank: 0, minWidth: 24, cell: describeActivity },
  { title: 'PROMPT', rank: 1, minWidth: 14, cell: ({ task }) => task },
];

const GAP = 2;
/** A terminal does not show a column of this rank or higher if it says the same of every launch. */
const REPEATS = 7;

/** The lines of `slipway list`. On a terminal they fit its width. */
export function launchTable(launches: Listed[], stream: NodeJS.WriteStream): string[] {
  if (launches.length === 0) return ['No launches.'];
  const all = COLUMNS.map((column) => {
    const cells = [column.title, ...launches.map((launch) => printable(column.cell(launch, stream.isTTY) ?? ''))];
    return { ...column, cells, width: Math.max(...cells.map((cell) => stringWidth(cell))) };
  });
  const maxWidth = stream.isTTY ? stream.columns || 80 : undefined;
  const columns = maxWidth === undefined ? all : fit(all, maxWidth);
  const paint = paintFor(stream);
  return [undefined, ...launches].map((launch, row) => {
    const whole = columns
      .map(({ cells, width }) => toWidth(cells[row] ?? '', width))
      .join(' '.repeat(GAP))
      .trimEnd();
    const line = maxWidth === undefined ? whole : toWidth(whole, maxWidth).trimEnd();
    return launch?.question ? paint('yellow', line) : line;
  });
}

/** Cuts or pads text to this many cells of a terminal. */
function toWidth(text: string, width: number): string {
  let shown = text;
  for (let length = width; stringWidth(shown) > width; length--) shown = shorten(text, length);
  return shown + ' '.repeat(width - stringWidth(shown));
}

/** Leaves columns out until the rest fit at their smallest, and then shares what is left among those that were cut. */
function fit<Sized extends Column & { width: number; cells: string[] }>(all: Sized[], maxWidth: number): Sized[] {
  let columns = all
    .filter(
      ({ cells: [, ...cells], rank }) =>
        new Set(cells.filter(Boolean)).size > (rank >= REPEATS && cells.length > 1 ? 1 : 0),
    )
    .map((column) => ({ ...column, wanted: column.width, width: Math.min(column.width, column.minWidth ?? Infinity) }));
  const spare = () => maxWidth - columns.reduce((sum, { width }) => sum + width + GAP, -GAP);
  for (let rank = Math.max(...all.map((column) => column.rank)); rank > 0 && spare() < 0; rank--)
    columns = columns.filter((column) => column.rank < rank);
  for (let left = spare(); left > 0; left--) {
    const [narrowest] = columns
      .filter(({ width, wanted }) => width < wanted)
      .sort((a, b) => a.width / (a.minWidth ?? 1) - b.width / (b.minWidth ?? 1));
    if (narrowest) narrowest.width++;
  }
  return columns;
}

function describeState({ state, failure, waiting }: Listed, isOnTerminal: boolean): string {
  // A terminal has the code under ACTIVITY, which is empty for a launch that has ended.
  if (isOnTerminal) return state;
  return failure ? `${state} (${failure.code})` : waiting ? `${state} (waiting)` : state;
}

/** A terminal has no room for a generated branch, which only repeats the id. */
function describeSelection({ id, pr, branch }: Listed, isOnTerminal: boolean): string | undefined {
  return pr === undefined ? (isOnTerminal && branch === generatedBranchOf(id) ? undefined : branch) : `#${pr}`;
}

function describeDuration(launch: Listed): string | undefined {
  const { startedAt, endedAt } = launch;
  const end = endedAt === undefined ? (hasEnded(launch) ? undefined : Date.now()) : Date.parse(endedAt);
  return startedAt === undefined || end === undefined ? undefined : formatSpan(end - Date.parse(startedAt));
}

/** The cost of all runs that have ended. A result of the first release has only its agent's. */
function describeCost({ runs, agent }: Listed): string | undefined {
  const usages = runs?.filter(({ endedAt }) => endedAt).map(({ usage }) => usage) ?? [{ usd: agent?.costUsd }];
  const { usd } = addUp(usages.map((usage) => totalsOfRun(usage)));
  return usd.known > 0 ? formatAmount(usd, formatDollars) : undefined;
}

function describeActivity({ activity, question, failure, waiting }: Listed, isOnTerminal: boolean): string | undefined {
  if (question) return `needs-input ${question.id} ${question.input.replace(/\s+/g, ' ')}`;
  if (!activity) return isOnTerminal ? (failure?.code ?? (waiting && 'waiting for a host')) : undefined;
  const { state, lastOutputAt, lastAction } = activity;
  const silence = state === 'quiet' && lastOutputAt ? ` ${formatSpan(Date.now() - Date.parse(lastOutputAt))}` : '';
  return `${state}${silence}${lastAction === undefined ? '' : `: ${lastAction}`}`;
}
