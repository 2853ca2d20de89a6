import fc from 'fast-check';

export const cutShort = (text: string) => fc.nat(text.length - 1).map((length) => text.slice(0, length));

/** In place of a whole answer: a part of it, other JSON, or noise that starts with "hush" and must not be quoted. */
export const spoilt = (text: string) =>
  fc.oneof(
    cutShort(text),
    fc.json(),
    fc.string({ unit: 'binary' }).map((noise) => `hush${noise}`),
  );

/** Still valid, but past every limit. */
export const oversized = (text: string) => text + ' '.repeat(2 * 1024 * 1024);
