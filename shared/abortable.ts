/** The work's outcome, or an error with this message as soon as the signal fires. */
export function abortable<T>(signal: AbortSignal, work: Promise<T>, message = 'stopped'): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = (): void => reject(new Error(message));
    if (signal.aborted) stop();
    signal.addEventListener('abort', stop);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', stop));
  });
}
