/** Lists a command line's commands, arguments and flags, from its help. `help()` runs `slipway [command] --help`. */
export async function readCommands(help: (...command: string[]) => Promise<string>): Promise<string[]> {
  const overview = await help();
  const lines = flagsIn('slipway', overview);
  for (const { term } of section(overview, 'Commands')) {
    const [name = '', ...parameters] = term.split(' ').filter((word) => word !== '[options]');
    // An argument's name is only documentation. Its position and its form, such as <...> or [...], are not.
    const positionals = parameters.map((it, index) => `${name} argument ${index + 1} ${it.replace(/[\w-]/g, '')}`);
    lines.push(name, ...positionals, ...(name === 'help' ? [] : flagsIn(name, await help(name))));
  }
  return lines;
}

function flagsIn(command: string, help: string): string[] {
  return section(help, 'Options').flatMap(({ term, description }) => {
    const takesValue = /[<[]/.test(term);
    // Other defaults are described in prose, which may be reworded.
    const numericDefault = /default: (\d\w*)/i.exec(description)?.[1];
    const choices = /choices: ([^)]*)/.exec(description)?.[1]?.split(', ') ?? [];
    return (term.match(/(?<=^| )-[\w-]+/g) ?? []).flatMap((flag) => [
      `${command} ${flag}${takesValue ? ' VALUE' : ''}`,
      ...choices.map((choice) => `${command} ${flag} ${choice}`),
      ...(numericDefault ? [`${command} ${flag} defaults to ${numericDefault}`] : []),
    ]);
  });
}

/** The rows under a heading of the help. A row starts with two spaces, and its wrapped lines with more. */
function section(help: string, heading: string) {
  const [, body = ''] = new RegExp(`^${heading}:\\n((?: .*\\n?)*)`, 'm').exec(help) ?? [];
  return (body.match(/^ {2}\S.*(?:\n {3}.*)*/gm) ?? []).map((row) => {
    const [term = '', ...description] = row.trim().split(/\s{2,}/);
    return { term, description: description.join(' ') };
  });
}
