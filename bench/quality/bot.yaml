# Short answers save time on the messages that want no plan. Neither the planner nor its cue reads this.
root: {instructions: You are a helpful assistant. Answer in one short sentence.}
