// zod's `z.object` and `z.strictObject` pass the fields through a mapped type, and TypeScript then leaves the fields'
// doc comments out of the .d.ts files. These wrappers create the same schemas, with a type that keeps the comments. Use
// them for every schema from which a public type is derived.
import * as z from 'zod';

/** An object schema that drops unknown fields. */
export function object<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> {
  return z.object(shape);
}

/** An object schema that rejects unknown fields. */
export function strictObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape);
}
