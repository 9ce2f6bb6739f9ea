/** Gives a function that makes each call only once the one before has settled. */
export function takingTurns() {
  let last = Promise.resolve();
  return (/** @type {() => Promise<any>} */ call) => {
    const answer = last.then(call);
    last = answer.catch(() => {});
    return answer;
  };
}
