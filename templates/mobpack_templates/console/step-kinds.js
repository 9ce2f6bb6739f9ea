// What each kind of step says of itself in a diagram.

/** @type {Record<StepInfo["kind"], (step: StepInfo) => string>} */
const DOERS = {
  turn: ({ role }) => role,
  code: ({ tool }) => `${tool}()`,
  ask: () => "asks you",
};

/** @param {StepInfo} step */
export function describeStep(step) {
  const doer = DOERS[step.kind](step);
  return step.for_each === null ? doer : `each: ${doer}`;
}
