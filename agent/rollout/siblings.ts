interface Part {
  clusterId: string;
  stepping: boolean;
}

/** StatefulSets that are parts of one database. Asking and telling are synchronous, so two never both find it free. */
export class Siblings {
  private readonly parts = new Map<string, Part>();
  /** Called for each other part when one has changed. */
  onChange: (set: string) => void = () => undefined;

  /** Without `clusterId`, as when nobody answers, the last one known stands. */
  tell(set: string, { clusterId = this.parts.get(set)?.clusterId, ...state }: Partial<Part>): void {
    if (clusterId === undefined) return;
    const before = this.parts.get(set);
    const part = { stepping: false, ...before, ...state, clusterId };
    this.parts.set(set, part);
    if (before?.clusterId === clusterId && before.stepping === part.stepping) return;
    for (const other of this.of(set)) this.onChange(other);
  }

  /** Another part that has a step under way. */
  stepping(set: string): string | undefined {
    return this.of(set).find((other) => this.parts.get(other)?.stepping);
  }

  of(set: string): string[] {
    const clusterId = this.parts.get(set)?.clusterId;
    return [...this.parts].flatMap(([name, part]) => (name !== set && part.clusterId === clusterId ? [name] : []));
  }
}
