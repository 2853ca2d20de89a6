import type { Pod } from '../../../shared/kube/api.js';
import { answersIn, type Asked } from '../ask-pods.js';
import type { Loading, NodeReport } from './node.js';

export type RedisClusterSurvey = Asked<NodeReport | Loading>[];
/** `name` is the pod's. */
export type Report = NodeReport & { name: string; pod: Pod };

/** Of the nodes that have answered and are not loading their data. */
export const reportsIn = (survey: RedisClusterSurvey): Report[] =>
  answersIn(survey).flatMap(({ name, pod, value }) => ('self' in value ? { ...value, name, pod } : []));
