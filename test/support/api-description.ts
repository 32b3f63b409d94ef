import { Ajv } from 'ajv';
import type { Exchange } from './github.ts';

/**
 * What a stand-in got or answered that an OpenAPI 3 description does not have. A stand-in answers with only the fields that
 * are used, so none of an answer's is required, and none may be invented.
 */
export function findUndescribed(description, exchanges: Exchange[]) {
  const resolve = (node) =>
    node?.$ref
      ? resolve(
          node.$ref
            .split('/')
            .slice(1)
            .reduce((parent, key) => parent[key], description),
        )
      : node;
  const tighten = (node, isWhole: boolean, depth = 0) => {
    const { type, properties, items, required, enum: values, nullable } = resolve(node);
    const fields = Object.entries(depth < 2 ? (properties ?? {}) : {}).map(([name, field]) => [
      name,
      tighten(field, isWhole, depth + 1),
    ]);
    return {
      type: nullable && type ? [type, 'null'] : type,
      enum: values,
      items: items && tighten(items, isWhole, depth),
      ...(fields.length > 0 && {
        properties: Object.fromEntries(fields),
        additionalProperties: false,
        required: isWhole ? required : [],
      }),
    };
  };
  const ajv = new Ajv({ strict: false });
  const problems = (content, value: unknown, isWhole: boolean) =>
    ajv.validate(tighten(content['application/json'].schema, isWhole), value) ? [] : [ajv.errorsText()];

  return exchanges.flatMap(({ method, route, query, body, status, answer }) => {
    const { parameters = [], requestBody, responses } = description.paths[route][method.toLowerCase()];
    const names = parameters.map((parameter) => resolve(parameter).name);
    const wrong = [
      ...Object.keys(query).filter((name) => !names.includes(name)),
      ...(body ? problems(resolve(requestBody).content, body, true) : []),
      ...problems(resolve(responses[status]).content, answer, false),
    ];
    return wrong.length > 0 ? [{ method, route, wrong }] : [];
  });
}
