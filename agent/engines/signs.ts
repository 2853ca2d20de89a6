import type { Container } from '../../shared/kube/api.js';
import { baseName, commandLine } from '../../shared/pods.js';

/** The signs by which a container is recognised as a database. Patterns must not have the `g` flag. */
export interface Signs {
  /** Against the image's last path element, without its tag: "etcd" for "quay.io/coreos/etcd:v3.5.0". */
  image: RegExp;
  /** Against the command and arguments, joined by spaces. */
  command: RegExp;
  /** Against each probe's command or path. */
  probe?: RegExp;
  /** Against each variable's name. Name the server's own variables, not its clients'. */
  env?: RegExp;
  ports: number[];
}

/** One strong sign (image, command) or two weak ones (port, probe, variable). */
const MIN_SCORE = 2;

export const imageName = (container: Container): string => baseName(container.image);

export const probesOf = ({ readinessProbe, livenessProbe, startupProbe }: Container) =>
  [readinessProbe, livenessProbe, startupProbe].filter((probe) => probe !== undefined);

/** Exporters carry their database's name, variables and often its image. */
export const isExporter = (container: Container): boolean =>
  /exporter|^metrics$/.test(container.name) ||
  /exporter/.test(imageName(container)) ||
  /exporter/.test(container.command?.[0] ?? '');

export function score(container: Container, signs: Signs): number {
  if (isExporter(container)) return 0;
  const strong = [signs.image.test(imageName(container)), signs.command.test(commandLine(container))];
  const weak = [
    container.ports?.some(({ containerPort }) => signs.ports.includes(containerPort)),
    container.env?.some(({ name }) => signs.env?.test(name)),
    probesOf(container).some(({ exec, httpGet }) => signs.probe?.test(exec?.command?.join(' ') ?? httpGet?.path ?? '')),
  ];
  return MIN_SCORE * strong.filter(Boolean).length + weak.filter(Boolean).length;
}

/** The first of the containers that show the most signs, if any shows at least `least`. */
export function bestContainer(containers: Container[], signs: Signs, least = MIN_SCORE): Container | undefined {
  return containers
    .filter((container) => score(container, signs) >= least)
    .sort((a, b) => score(b, signs) - score(a, signs))[0];
}
