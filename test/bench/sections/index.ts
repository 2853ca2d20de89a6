import type { Section } from '../section.js';
import { batches } from './batches.js';
import { CLUSTERS } from './clusters.js';
import { crowded } from './crowded.js';
import { etcd } from './etcd.js';
import { memory } from './memory.js';
import { mongodb } from './mongodb.js';
import { patroni, patroniSync } from './patroni.js';
import { patroniPause } from './patroni-pause.js';
import { reaction } from './reaction.js';
import { recovery } from './recovery.js';
import { redis, valkey } from './redis.js';
import { redisHaproxy } from './redis-haproxy.js';
import { sets } from './sets.js';
import { startup } from './startup.js';

/** What `npm run bench` runs when no section is named. */
export const SPEED: Record<string, Section> = { etcd, reaction, startup, memory, sets, crowded, recovery };

/** The other databases, each beside kubectl. These run when named. */
export const ENGINES: Record<string, Section> = {
  ...CLUSTERS,
  batches,
  mongodb,
  patroni,
  'patroni-pause': patroniPause,
  'patroni-sync': patroniSync,
  redis,
  'redis-haproxy': redisHaproxy,
  valkey,
};
