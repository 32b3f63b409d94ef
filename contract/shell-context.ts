/** What a POSIX shell makes of `${NAME}` at some place in a script. */
export type ShellContext =
  | 'command'
  | 'double quotes'
  | 'here-document'
  | 'comment'
  | 'single quotes'
  | 'quoted here-document'
  | 'arithmetic'
  | 'escape'
  | 'too deep';

interface HereDocument {
  delimiter: string;
  isQuoted: boolean;
  stripsTabs: boolean;
}

const WORD_BREAK = /[\s;&|()<>]/;
const HERE_DOCUMENT = /<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|()<>'"\\])+)/y;
const CASE_START = /case\s/y;
const CASE_END = /esac(?![^\s;&|()<>])/y;
const DEEPEST = 100;

/**
 * The context of each character of a script. This follows quoting only, and is no parser: the shell that runs the
 * script reports its syntax errors.
 */
export function shellContexts(script: string): ShellContext[] {
  const contexts: ShellContext[] = [];
  let end = script.length;
  let depth = 0;

  const here = () => contexts.length;
  const sees = (text: string) => script.startsWith(text, here());
  const take = (context: ShellContext, count = 1) => {
    for (let left = count; left > 0 && here() < end; left--) contexts.push(context);
  };
  const takeUntil = (context: ShellContext, text: string) => {
    while (here() < end && !sees(text)) take(context);
  };
  const match = (pattern: RegExp) => {
    pattern.lastIndex = here();
    return pattern.exec(script);
  };

  function commands(closer?: string): void {
    const waiting: HereDocument[] = [];
    let parentheses = 0;
    let cases = 0;
    while (here() < end) {
      const character = script.charAt(here());
      const startsWord = here() === 0 || WORD_BREAK.test(script.charAt(here() - 1));
      // A pattern of `case` ends with a parenthesis that closes nothing.
      if (character === closer && (closer !== ')' || (parentheses === 0 && cases === 0))) return;
      const opened = match(HERE_DOCUMENT);
      if (character === '#' && startsWord) takeUntil('comment', '\n');
      else if (sees('<<<')) take('command', 3);
      else if (sees('((') && startsWord) arithmetic();
      else if (opened) {
        const [whole, dash, word = ''] = opened;
        const delimiter = word.replace(/['"\\]/g, '');
        waiting.push({ delimiter, isQuoted: delimiter !== word, stripsTabs: dash === '-' });
        take('quoted here-document', whole.length);
      } else if (!quotation() && !expansion('command')) {
        if (startsWord && match(CASE_START) && /(?:^|[\n;&|({]|\b(?:then|do|else))[ \t]*$/.test(before())) cases++;
        if (startsWord && cases > 0 && match(CASE_END)) cases--;
        if (character === '(') parentheses++;
        if (character === ')' && parentheses > 0) parentheses--;
        take('command');
        if (character === '\n') waiting.splice(0).forEach(hereDocument);
      }
    }
  }

  const before = () => script.slice(Math.max(0, here() - 80), here());

  function quotation(): boolean {
    if (sees("$'")) {
      take('single quotes', 2);
      while (here() < end && !sees("'")) take('single quotes', sees('\\') ? 2 : 1);
      take('single quotes');
    } else if (sees("'")) {
      take('single quotes');
      takeUntil('single quotes', "'");
      take('single quotes');
    } else if (sees('"')) {
      take('double quotes');
      expandingText('double quotes', '"');
      take('double quotes');
    } else return false;
    return true;
  }

  function expandingText(context: ShellContext, closer?: string): void {
    while (here() < end && script[here()] !== closer) if (!expansion(context)) take(context);
  }

  function expansion(context: ShellContext): boolean {
    if (depth > DEEPEST) {
      take('too deep', Infinity);
      return true;
    }
    depth++;
    const start = here();
    if (sees('\\') || sees('${{')) take('escape', 2);
    else if (sees('$((')) arithmetic();
    else if (sees('$(') || sees('`')) {
      const closer = sees('`') ? '`' : ')';
      take(context, closer === '`' ? 1 : 2);
      commands(closer);
      take(context);
    } else if (sees('${')) parameter(context);
    depth--;
    return here() > start;
  }

  function parameter(context: ShellContext): void {
    take(context, 2);
    while (here() < end && !sees('}')) {
      if (sees('{{')) {
        takeUntil(context, '}}');
        take(context, 2);
      } else if (!((context === 'command' || sees('"')) && quotation()) && !expansion(context)) take(context);
    }
    take(context);
  }

  function arithmetic(): void {
    takeUntil('arithmetic', '(');
    let open = 0;
    do {
      if (sees('(')) open++;
      if (sees(')')) open--;
      take('arithmetic');
    } while (open > 0 && here() < end);
  }

  function hereDocument({ delimiter, isQuoted, stripsTabs }: HereDocument): void {
    const outerEnd = end;
    let bodyEnd = here();
    for (const line of script.slice(here(), end).split('\n')) {
      if ((stripsTabs ? line.replace(/^\t+/, '') : line) === delimiter) break;
      bodyEnd += line.length + 1;
    }
    end = Math.min(bodyEnd, outerEnd);
    if (isQuoted) take('quoted here-document', end - here());
    else expandingText('here-document');
    end = outerEnd;
    takeUntil('quoted here-document', '\n');
    take('command');
  }

  commands();
  return contexts;
}
