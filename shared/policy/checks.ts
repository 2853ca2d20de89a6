import * as z from 'zod';
import { plainUrl } from '../allowed-urls.js';
import { duration } from './values.js';

export const QUERY_PLACEHOLDER = /\{\{\s*(pod|set|namespace)\s*\}\}/g;

const isBaseUrl = (text: string): boolean => plainUrl(text) !== undefined && !/[?#]/.test(text);

const check = z
  .strictObject({
    name: z.string().regex(/^[\w.-]{1,40}$/, 'must be at most 40 letters, digits, "-", "_" and "."'),
    url: z
      .string()
      .refine(isBaseUrl, 'must be an address such as http://prometheus.monitoring:9090, with no login or query')
      .describe('Of a Prometheus, without /api/v1.'),
    query: z
      .string()
      .min(1)
      .max(4000)
      .refine(
        (query) => !query.replace(QUERY_PLACEHOLDER, '').includes('{{'),
        'may use only {{pod}}, {{set}} and {{namespace}}',
      )
      .describe('PromQL. Every series in its result must be within the bounds.'),
    min: z.number().optional(),
    max: z.number().optional(),
    for: duration.default('1m').describe('How long the result must stay within the bounds.'),
  })
  .refine(({ min, max }) => min !== undefined || max !== undefined, 'needs min, max or both')
  .refine(({ min = -Infinity, max = Infinity }) => min <= max, 'must not have min above max');
export type Check = z.infer<typeof check>;

export const checks = z
  .array(check)
  .max(10)
  .refine((list) => new Set(list.map(({ name }) => name)).size === list.length, 'each check needs a name of its own')
  .default([])
  .describe('Queries that each new pod must pass once it gets requests.');
