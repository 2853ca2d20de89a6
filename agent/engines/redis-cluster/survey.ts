import type { Pod } from '../../../shared/kube/api.js';
import { answersIn, type Asked } from '../ask-pods.js';
import type { Loading, NodeReport } from './node.js';

export type RedisClusterSurvey = Asked<NodeReport | Loading>[];
export type Report = NodeReport & { pod: string; podObject: Pod };

/** Of the nodes that have answered and are not loading their data. */
export const reportsIn = (survey: RedisClusterSurvey): Report[] =>
  answersIn(survey).flatMap(({ name, pod, value }) => ('self' in value ? { ...value, pod: name, podObject: pod } : []));
