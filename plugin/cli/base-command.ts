import { Command, type Config } from '@oclif/core';
import type { Connect, Connection } from '../connection/connect.js';
import { clusterFlags, type ClusterFlags } from './flags.js';
import { writeLine, type Io } from './io.js';
import { escaped } from './plain.js';

export interface Runtime {
  io: Io;
  connect: Connect;
}

/** Data goes to stdout and progress to stderr. A command throws DbopsError, or returns its exit code. */
export abstract class BaseCommand extends Command {
  static override baseFlags = clusterFlags;

  protected readonly io: Io;

  constructor(
    argv: string[],
    config: Config,
    private readonly runtime: Runtime,
  ) {
    super(argv, config);
    this.io = runtime.io;
  }

  /** Nothing means 0. */
  abstract override run(): Promise<number | void>;

  /** Closed when the command ends. */
  protected connect(flags: ClusterFlags): Promise<Connection> {
    return this.runtime.connect(flags, this.io);
  }

  /** A line of data. */
  protected print(text: string): void {
    writeLine(this.io.stdout, this.io, text);
  }

  /** A line of progress. */
  protected note(text: string): void {
    writeLine(this.io.stderr, this.io, text);
  }

  /** `data` in the format that -o asks for, or else what `text` gives. */
  protected async report(format: 'json' | 'yaml' | undefined, data: unknown, text?: () => string): Promise<void> {
    if (format === 'json') this.io.stdout.write(`${escaped(JSON.stringify(data, null, 2))}\n`);
    else if (format === 'yaml') this.io.stdout.write((await import('./yaml.js')).toYaml(data));
    else if (text) this.print(text());
  }
}
