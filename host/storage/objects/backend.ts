export interface ListedObject {
  key: string;
  /** In milliseconds, by the storage's clock. */
  modifiedAt: number;
}

/** A service that keeps bytes under keys. A reader never sees a part of an object. */
export interface Backend {
  put: (key: string, content: AsyncIterable<Uint8Array>, signal: AbortSignal) => Promise<void>;
  /** Writes an object unless its key is taken, and returns whether it did. Of two concurrent calls, one wins. */
  create: (key: string, content: Buffer, signal: AbortSignal) => Promise<boolean>;
  /** Undefined if there is no such object. */
  get: (key: string, signal: AbortSignal) => Promise<AsyncIterable<Buffer> | undefined>;
  /** Every object below a prefix that ends with a slash. */
  list: (prefix: string, signal: AbortSignal) => Promise<ListedObject[]>;
  /** Does nothing if there is no such object. */
  remove: (key: string, signal: AbortSignal) => Promise<void>;
  close?: () => void;
}
