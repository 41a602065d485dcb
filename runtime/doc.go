// Package runtime is Deputy's agent loop: messages, models, tools and events.
//
// An [Agent] sends a conversation to a [Model], runs the tools that it asks
// for, and repeats until it answers. [Agent.Stream] yields each [Event] as it
// happens, and [Agent.Run] waits for the [Result]. An agent that runs inside a
// tool call is a sub-agent: it spends its parent's limits, gets its contexts,
// and reports into its stream. A model's reasoning never leaves the run.
package runtime
