package runtime

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deputy/deputy/internal/jsonreply"
)

// Cue is a yes-or-no question about the user's newest message. It is asked at the start of a guided model's turn.
// On no, the tool is not offered. On yes, the model writes its arguments; but a tool that delegates
// is called with that message as its [Task], and what it shows is the answer, so its cue is asked last.
type Cue struct {
	Question string
	Examples []CueExample
}

// CueExample is a user's message, with what the assistant said before it, if anything.
type CueExample struct {
	Assistant, User string
	Yes             bool
}

// question is what a guided model is asked after the conversation.
type question struct {
	text   string
	format *Format
}

const (
	// noTool is no portable name, so no tool has it.
	noTool = "no tool"
	// guidedTemperature is sent because Ollama's default is 1, whatever the model's own, and a small model then garbles facts.
	guidedTemperature = 0.2

	chooseNote = `(From the application: which tool should be called next for the request %q? ` +
		`Choose "` + noTool + `" if the results above are enough to answer, if no tool fits, or if you must ask the user for something first. ` +
		`Reply as {"tool": NAME}.)`
	lookupNote    = `(From the application: %s needs the %q, which is not known yet. Which tool can look it up? Reply as {"tool": NAME}.)`
	argumentsNote = "(From the application: write the arguments for %s. Copy values from the conversation and the results, and invent none. " +
		"Reply with JSON that follows this schema: %s)"
	guessNote  = "(From the application: the next action was not taken, because an id or a number for it is missing. Ask the user for it.)"
	answerNote = "(From the application: the results above are real. Use them to answer this in words.)\n\n"
)

// step gets the model's next move: an answer, or calls.
func (r *run) step(next nextCall) (*answer, error) {
	if len(r.agent.tools) == 0 || !r.agent.config.Model.Info(r.ctx).Guided {
		return r.ask(next)
	}
	if next.last == "" && next.correction == nil {
		if decision, err := r.decide(); decision != nil || err != nil {
			return decision, err
		}
		if r.guessed {
			next.correction = []Message{{Role: RoleUser, Text: guessNote, origin: instruction}}
		} else if len(r.history) > len(r.given) {
			next.correction = []Message{{Role: RoleUser, Text: answerNote + r.request(), origin: instruction}}
		}
	}
	next.noTools = true
	reply, err := r.ask(next)
	// A model that says it acts, and writes the call, must not leave the user with only the words.
	if err == nil && next.last == "" && len(reply.written) > 0 && !slices.ContainsFunc(reply.written, r.refuses) {
		reply.Calls, reply.flaw = reply.written, nil
	}
	return reply, err
}

func (r *run) refuses(call ToolCall) bool {
	tool := r.agent.tools[call.Name]
	return tool == nil || tool.Cue != nil || r.hasJustMade(call) || r.guessIn(call) != ""
}

// asReports has the application tell of the tool rounds. Shown as its own words, a small model would write more of them.
func asReports(history []Message) []Message {
	history = slices.Clone(history)
	for i, m := range history {
		if m.origin == quotedRound {
			history[i].Role, history[i].Text = RoleUser, reportWords.Replace(m.Text)
		}
	}
	return history
}

var reportWords = strings.NewReplacer("[Tool call] ", "The application has called ", "\n[Tool result] ", "\nResult: ")

// decide returns nil if it is time to answer.
func (r *run) decide() (*answer, error) {
	var choices []string
	var cued, delegates []*Tool
	for _, spec := range r.agent.specs {
		switch tool := r.agent.tools[spec.Name]; {
		case tool.Cue == nil:
			choices = append(choices, spec.Name)
		case tool.Delegates:
			delegates = append(delegates, tool)
		default:
			cued = append(cued, tool)
		}
	}
	if decision, err := r.followCues(append(cued, delegates...)); decision != nil || err != nil {
		return decision, err
	} else if len(choices) == 0 {
		return nil, nil
	}
	call, err := r.choose(choices, fmt.Sprintf(chooseNote, r.request()))
	if r.guessed = false; err == nil && call.Name != "" {
		call, err = r.lookUpGuess(call, choices)
	}
	if err != nil || call.Name == "" {
		return nil, err
	}
	return &answer{Reply: Reply{Calls: []ToolCall{call}}}, nil
}

// followCues calls the first tool whose cue fits the user's newest message.
func (r *run) followCues(tools []*Tool) (*answer, error) {
	newest := r.history[len(r.history)-1]
	if newest.Role != RoleUser || strings.TrimSpace(newest.Text) == "" {
		return nil, nil
	}
	for _, tool := range tools {
		wanted, err := r.cued(tool.Cue)
		if err != nil {
			return nil, err
		} else if !wanted {
			continue
		}
		call := ToolCall{Name: tool.Name, Arguments: `{"task":` + string(jsonreply.Quote(excerpt(newest.Text, 2000))) + "}"}
		if !tool.Delegates {
			if call, err = r.writeCall(tool.Name); err != nil {
				return nil, err
			} else if r.guessIn(call) != "" {
				continue
			}
		}
		return &answer{Reply: Reply{Calls: []ToolCall{call}}, final: tool.Delegates}, nil
	}
	return nil, nil
}

// lookUpGuess swaps a call with a made-up value for one that finds the real value. Failing that, no call is made.
func (r *run) lookUpGuess(call ToolCall, choices []string) (ToolCall, error) {
	missing := r.guessIn(call)
	if missing == "" {
		return call, nil
	}
	lookups := slices.DeleteFunc(choices, func(name string) bool { return name == call.Name || !r.agent.tools[name].ReadOnly })
	if len(lookups) > 0 {
		lookup, err := r.choose(lookups, fmt.Sprintf(lookupNote, call.Name, missing))
		if err != nil || lookup.Name != "" && r.guessIn(lookup) == "" {
			return lookup, err
		}
	}
	r.guessed = true
	return ToolCall{}, nil
}

func (r *run) cued(cue *Cue) (bool, error) {
	query := Query{Instructions: cue.Question + " Answer yes or no.", MaxOutputTokens: 3}
	for _, example := range cue.Examples {
		query.Examples = append(query.Examples, Example{exchange(example.Assistant, example.User), map[bool]string{true: "yes", false: "no"}[example.Yes]})
	}
	var said string
	for _, m := range slices.Backward(r.history) {
		if m.Role == RoleAssistant && m.Text != "" {
			said = m.Text
			break
		}
	}
	newest := r.history[len(r.history)-1]
	reply, err := r.query(query, exchange(said, newest.Text), newest)
	return strings.HasPrefix(strings.ToLower(reply), "yes"), err
}

func exchange(assistant, user string) string {
	user = "User: " + excerpt(user, 600)
	if assistant == "" {
		return user
	}
	return "Assistant: " + excerpt(strings.Join(strings.Fields(assistant), " "), 160) + "\n" + user
}

// excerpt keeps both ends of a long text, since that is where a request or an offer stands.
func excerpt(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	return string(runes[:most/2]) + " … " + string(runes[len(runes)-most/2:])
}

// choose returns a call with no name if the model wants nothing new of the tools.
func (r *run) choose(names []string, note string) (ToolCall, error) {
	schema := fmt.Sprintf(`{"type":"object","properties":{"tool":{"type":"string","enum":["%s"]}},"required":["tool"],"additionalProperties":false}`,
		strings.Join(append(names, noTool), `","`))
	choice, err := r.askForObject(note, &Format{Name: "choice", Schema: []byte(schema)})
	name := jsonreply.Text(jsonreply.Get([]byte(choice), "tool"))
	if err != nil || !slices.Contains(names, name) {
		return ToolCall{}, err
	}
	call, err := r.writeCall(name)
	if r.hasJustMade(call) {
		return ToolCall{}, err
	}
	return call, err
}

// writeCall has the model write the arguments, if the tool takes any.
func (r *run) writeCall(name string) (call ToolCall, err error) {
	call, parameters := ToolCall{Name: name, Arguments: "{}"}, r.agent.tools[name].Offered().JSON()
	if properties := jsonreply.Get(parameters, "properties"); properties == nil || len(jsonreply.Members(properties)) > 0 {
		call.Arguments, err = r.askForObject(fmt.Sprintf(argumentsNote, name, parameters), &Format{Name: "arguments", Schema: parameters})
	}
	return call, err
}

// askForObject returns the reply as it is if that holds no object.
func (r *run) askForObject(text string, format *Format) (string, error) {
	reply, err := r.ask(nextCall{question: &question{text, format}})
	if err != nil {
		return "", err
	}
	var reader jsonreply.Reader
	reader.Write(reply.Text)
	if object, flaw := reader.Object(); flaw == nil {
		return string(object), nil
	}
	return reply.Text, nil
}

// hasJustMade reports a call whose result the model already has, which is how a small model says that it is done.
func (r *run) hasJustMade(call ToolCall) bool {
	if tool := r.agent.tools[call.Name]; tool.Polls && !tool.Delegates {
		return false
	}
	return slices.ContainsFunc(r.history[len(r.given):], func(m Message) bool {
		return len(m.Calls) == 1 && m.Calls[0].Name == call.Name && m.Calls[0].Arguments == call.Arguments
	})
}

// request is what the run was asked, which a small model forgets behind the results.
func (r *run) request() string {
	for _, m := range slices.Backward(r.given) {
		if m.Role == RoleUser {
			return excerpt(m.Text, 300)
		}
	}
	return ""
}

func (a *Agent) describeTools() string {
	lines := []string{"You can have these tools called:"}
	for _, spec := range a.specs {
		if a.tools[spec.Name].Cue == nil {
			lines = append(lines, "- "+jsonreply.Signature(spec.Name, spec.Parameters)+": "+spec.Description)
		}
	}
	return strings.Join(lines, "\n")
}
