/**
 * Which set is holding or releasing requests at which proxy pods. Unrelated databases may share a hold, and a release
 * would end it for both. Asking and claiming are synchronous, so two never both find a pod free.
 */
export class Holds {
  private readonly claims = new Map<string, string[]>();

  claim(set: string, pods: string[]): void {
    this.claims.set(set, pods);
  }

  drop(set: string): void {
    this.claims.delete(set);
  }

  /** A set that has claimed one of these pods. */
  claimant(pods: string[]): string | undefined {
    return [...this.claims].find(([, claimed]) => claimed.some((pod) => pods.includes(pod)))?.[0];
  }
}
