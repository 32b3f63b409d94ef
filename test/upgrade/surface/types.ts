import { join } from 'node:path';
import ts from 'typescript';

const PRIMITIVES = ts.TypeFlags.String | ts.TypeFlags.Number | ts.TypeFlags.Literal;

/**
 * Lists every name that a build's declaration files export, with all that can be reached from it: members, parameters,
 * return types and the values of unions. Types are expanded in place, so renaming a type that is not exported changes
 * nothing. `entries` maps each specifier, such as `slipway/worker`, to its JavaScript file.
 */
export function readTypes(build: string, entries: Map<string, string>): string[] {
  const declarationsOf = (file: string) => join(build, file.replace(/\.js$/, '.d.ts'));
  const program = ts.createProgram([...entries.values()].map(declarationsOf), {
    module: ts.ModuleKind.NodeNext,
    lib: ['lib.es2023.d.ts'],
    types: [],
    strict: true,
  });
  const checker = program.getTypeChecker();
  const lines = new Set<string>();

  const isDeclaredInBuild = (symbol: ts.Symbol) =>
    symbol.declarations?.some((node) => node.getSourceFile().fileName.startsWith(join(build, 'dist/'))) ?? false;

  function visit(path: string, type: ts.Type, ancestors: ts.Type[]): void {
    lines.add(path);
    if (ancestors.includes(type)) return;
    const visitChild = (suffix: string, child: ts.Type) => visit(path + suffix, child, [...ancestors, type]);

    if (type.isUnionOrIntersection()) return type.types.forEach((member) => visitChild('', member));
    if (type.flags & PRIMITIVES) return void lines.add(`${path}: ${checker.typeToString(type)}`);
    if (!(type.flags & ts.TypeFlags.Object)) return;

    const symbol = type.getSymbol();
    const isNamed = symbol !== undefined && (symbol.flags & (ts.SymbolFlags.Class | ts.SymbolFlags.Interface)) !== 0;
    // Of a dependency's type, such as Promise<Result> or Result[], only the type arguments are Slipway's.
    if (checker.isTupleType(type) || (isNamed && !isDeclaredInBuild(symbol)))
      return checker.getTypeArguments(type as ts.TypeReference).forEach((argument) => visitChild('<>', argument));

    for (const property of type.getProperties())
      if (!isNamed || isDeclaredInBuild(property)) visitChild(`.${property.name}`, checker.getTypeOfSymbol(property));
    for (const index of checker.getIndexInfosOfType(type)) visitChild('[key]', index.type);
    for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
      signature.parameters.forEach((it, index) => visitChild(`(argument ${index + 1})`, checker.getTypeOfSymbol(it)));
      visitChild('()', signature.getReturnType());
    }
  }

  for (const [specifier, file] of entries) {
    const source = program.getSourceFile(declarationsOf(file));
    const module = source && checker.getSymbolAtLocation(source);
    for (const exported of module ? checker.getExportsOfModule(module) : []) {
      const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      const name = `${specifier}.${exported.name}`;
      if (symbol.flags & ts.SymbolFlags.Type) visit(name, checker.getDeclaredTypeOfSymbol(symbol), []);
      if (symbol.flags & ts.SymbolFlags.Value) visit(`typeof ${name}`, checker.getTypeOfSymbol(symbol), []);
    }
  }
  return [...lines];
}
