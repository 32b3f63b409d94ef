/** The quoting context of a position in a script, which decides how a POSIX shell would treat `${NAME}` there. */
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
const MAX_DEPTH = 100;

/**
 * Returns the context of each character of a script. This only tracks quoting, and is not a full parser: the shell that
 * runs the script reports any syntax errors.
 */
export function shellContexts(script: string): ShellContext[] {
  const contexts: ShellContext[] = [];
  let end = script.length;
  let depth = 0;

  const position = () => contexts.length;
  const isAt = (text: string) => script.startsWith(text, position());
  const consume = (context: ShellContext, count = 1) => {
    for (let left = count; left > 0 && position() < end; left--) contexts.push(context);
  };
  const consumeUntil = (context: ShellContext, text: string) => {
    while (position() < end && !isAt(text)) consume(context);
  };
  const match = (pattern: RegExp) => {
    pattern.lastIndex = position();
    return pattern.exec(script);
  };

  function commands(closer?: string): void {
    const pendingHereDocuments: HereDocument[] = [];
    let parentheses = 0;
    let cases = 0;
    while (position() < end) {
      const character = script.charAt(position());
      const startsWord = position() === 0 || WORD_BREAK.test(script.charAt(position() - 1));
      // Inside `case`, a ")" ends a pattern and has no matching "(".
      if (character === closer && (closer !== ')' || (parentheses === 0 && cases === 0))) return;
      const opened = match(HERE_DOCUMENT);
      if (character === '#' && startsWord) consumeUntil('comment', '\n');
      else if (isAt('<<<')) consume('command', 3);
      else if (isAt('((') && startsWord) arithmetic();
      else if (opened) {
        const [whole, dash, word = ''] = opened;
        const delimiter = word.replace(/['"\\]/g, '');
        pendingHereDocuments.push({ delimiter, isQuoted: delimiter !== word, stripsTabs: dash === '-' });
        consume('quoted here-document', whole.length);
      } else if (!quotation() && !expansion('command')) {
        if (startsWord && match(CASE_START) && /(?:^|[\n;&|({]|\b(?:then|do|else))[ \t]*$/.test(before())) cases++;
        if (startsWord && cases > 0 && match(CASE_END)) cases--;
        if (character === '(') parentheses++;
        if (character === ')' && parentheses > 0) parentheses--;
        consume('command');
        if (character === '\n') pendingHereDocuments.splice(0).forEach(hereDocument);
      }
    }
  }

  const before = () => script.slice(Math.max(0, position() - 80), position());

  function quotation(): boolean {
    if (isAt("$'")) {
      consume('single quotes', 2);
      while (position() < end && !isAt("'")) consume('single quotes', isAt('\\') ? 2 : 1);
      consume('single quotes');
    } else if (isAt("'")) {
      consume('single quotes');
      consumeUntil('single quotes', "'");
      consume('single quotes');
    } else if (isAt('"')) {
      consume('double quotes');
      expandingText('double quotes', '"');
      consume('double quotes');
    } else return false;
    return true;
  }

  function expandingText(context: ShellContext, closer?: string): void {
    while (position() < end && script[position()] !== closer) if (!expansion(context)) consume(context);
  }

  function expansion(context: ShellContext): boolean {
    if (depth > MAX_DEPTH) {
      consume('too deep', Infinity);
      return true;
    }
    depth++;
    const start = position();
    if (isAt('\\') || isAt('${{')) consume('escape', 2);
    else if (isAt('$((')) arithmetic();
    else if (isAt('$(') || isAt('`')) {
      const closer = isAt('`') ? '`' : ')';
      consume(context, closer === '`' ? 1 : 2);
      commands(closer);
      consume(context);
    } else if (isAt('${')) parameter(context);
    depth--;
    return position() > start;
  }

  function parameter(context: ShellContext): void {
    consume(context, 2);
    while (position() < end && !isAt('}')) {
      if (isAt('{{')) {
        consumeUntil(context, '}}');
        consume(context, 2);
      } else if (!((context === 'command' || isAt('"')) && quotation()) && !expansion(context)) consume(context);
    }
    consume(context);
  }

  function arithmetic(): void {
    consumeUntil('arithmetic', '(');
    let open = 0;
    do {
      if (isAt('(')) open++;
      if (isAt(')')) open--;
      consume('arithmetic');
    } while (open > 0 && position() < end);
  }

  function hereDocument({ delimiter, isQuoted, stripsTabs }: HereDocument): void {
    const outerEnd = end;
    let bodyEnd = position();
    for (const line of script.slice(position(), end).split('\n')) {
      if ((stripsTabs ? line.replace(/^\t+/, '') : line) === delimiter) break;
      bodyEnd += line.length + 1;
    }
    end = Math.min(bodyEnd, outerEnd);
    if (isQuoted) consume('quoted here-document', end - position());
    else expandingText('here-document');
    end = outerEnd;
    consumeUntil('quoted here-document', '\n');
    consume('command');
  }

  commands();
  return contexts;
}
