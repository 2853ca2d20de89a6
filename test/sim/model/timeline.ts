export interface Timer {
  at: number;
  run?: () => void;
}

export const EPOCH = Date.UTC(2030, 0, 1);

/** As on the wire, in whole seconds. */
export const stamp = (time: number) => new Date(time - (time % 1000)).toISOString();

/** A tick runs only once no promise is left to settle. */
const settle = () => new Promise<void>((resolve) => process.nextTick(resolve));

/** Virtual time. It jumps from one timer to the next, and timers of the same moment keep their order. */
export class Timeline {
  now = EPOCH;
  /** Latest first. */
  private readonly timers: Timer[] = [];

  after(ms: number, run: () => void): Timer {
    const timer = { at: this.now + Math.ceil(ms), run };
    if (ms === Infinity) return timer;
    let index = this.timers.length;
    while (index > 0 && this.timers[index - 1].at <= timer.at) index--;
    this.timers.splice(index, 0, timer);
    return timer;
  }

  /** Runs timers until `done`, which is asked after each. False if `ms` passed first. */
  async run(ms: number, done: () => boolean) {
    const end = this.now + ms;
    await settle();
    for (let still = 0; !done();) {
      const timer = this.timers.at(-1);
      if (!timer || timer.at > end) {
        this.now = end;
        return false;
      }
      this.timers.pop();
      if (!timer.run) continue;
      still = timer.at === this.now ? still + 1 : 0;
      if (still > 5000) throw new Error('something spins without letting time pass');
      this.now = timer.at;
      timer.run();
      await settle();
    }
    return true;
  }
}
