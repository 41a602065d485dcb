package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/template"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/thinking"
)

const reasoningField = "reasoning"

// Output makes an agent answer with a JSON object. An unusable one is sent
// back once, and then the run fails with [ErrNoAnswer].
//
// A top-level "reasoning" field is the model's scratch space. It is removed
// before anything else sees the object, so put it first in the schema.
type Output struct {
	// Name names the schema to the provider. It defaults to "answer".
	Name   string
	Schema *Schema

	// Field makes one top-level field the agent's text, streamed while the
	// object is unfinished. It is then the only field that is validated.
	Field string
	// Template makes the text instead, from the whole object, as in "{{.title}}: {{.steps}}".
	// Lists and objects come out as Markdown lists. With neither, the text is the JSON.
	Template string

	// Check can refuse a valid object, with a reason for the model, or say why the run stops.
	Check func(ctx context.Context, text string, object jsontext.Value) (Stop, error)
}

type output struct {
	Output
	public         *Schema // without the reasoning
	template       *template.Template
	spelled, terse form // with and without it
}

// form is how the model is asked for the object.
type form struct {
	format      *Format
	description string
}

func newOutput(config Output) (_ *output, err error) {
	o := &output{Output: config, public: config.Schema.Without(reasoningField)}
	switch {
	case o.Schema == nil:
		return nil, errors.New("its Output has no Schema")
	case o.public.err != nil:
		return nil, fmt.Errorf("output schema: %w", o.public.err)
	case o.Field != "" && o.Template != "":
		return nil, errors.New("its Output has both a Field and a Template")
	case o.Field != "" && o.public.resolved.Schema().Properties[o.Field] == nil:
		return nil, fmt.Errorf("its Output cannot show the field %q", o.Field)
	case o.Template != "":
		if o.template, err = template.New("response").Option("missingkey=zero").Parse(o.Template); err != nil {
			return nil, err
		}
	}
	o.spelled, o.terse = o.form(o.Schema), o.form(o.public)
	return o, nil
}

func (o *output) form(schema *Schema) form {
	return form{
		format: &Format{Name: portableName(cmp.Or(o.Name, "answer")), Schema: schema.raw},
		// Some servers enforce the schema without showing it to the model.
		description: "Give your answer as one JSON object and nothing else, following this JSON Schema:\n" + string(schema.raw),
	}
}

func (o *output) formFor(info ModelInfo) form {
	if info.ThinksNatively {
		return o.terse
	}
	return o.spelled
}

// outputReader reads one reply. A nil one reads free text.
type outputReader struct {
	*output
	json   jsonreply.Reader
	filter thinking.Filter
	text   strings.Builder
}

func (o *output) newReader() *outputReader {
	if o == nil {
		return nil
	}
	return &outputReader{output: o, json: jsonreply.Reader{Field: o.Field}, filter: thinking.Filter{Leading: true}}
}

// write returns the part of a chunk that the user may see.
func (r *outputReader) write(chunk string) string {
	if r == nil {
		return chunk
	}
	text := r.filter.Write(r.json.Write(chunk))
	r.text.WriteString(text)
	return text
}

// finish replaces the reply's raw text with the public one. If the reply is meant as the answer, it is judged.
func (r *outputReader) finish(ctx context.Context, reply *answer, final bool, show func(string)) jsontext.Value {
	rest := r.filter.Close()
	reply.Text = r.text.String()
	object, err := r.json.Object()
	if err == nil {
		reply.Reasoning = paragraphs(reply.Reasoning, jsonreply.Text(jsonreply.Get(object, reasoningField)))
		object = without(object, reasoningField)
	}
	if !final {
		return nil
	}
	if err != nil && reply.Truncated || errors.Is(err, jsonreply.ErrUnfinished) {
		err = ErrTruncated
	}
	if err == nil && r.Field != "" {
		object, rest, err = r.readField(object, rest)
	} else if err == nil {
		reply.echo = string(object)
		object, rest, err = r.readObject(object)
	}
	if err == nil && r.Check != nil {
		var stop Stop
		stop, err = r.Check(ctx, reply.Text+rest, object)
		reply.stop = cmp.Or(stop, reply.stop)
	}
	if reply.flaw = err; err != nil {
		return nil
	}
	reply.Text += rest
	show(rest)
	return object
}

// readField returns the object and the text of Field that has not been streamed.
func (r *outputReader) readField(object jsontext.Value, rest string) (jsontext.Value, string, error) {
	members := jsonreply.Members(object)
	for i, m := range members {
		if m.Name != r.Field {
			continue
		}
		if kind := m.Value.Kind(); kind == '{' || kind == '[' {
			rest = jsonreply.Text(without(m.Value, reasoningField))
		} else if kind == '0' {
			rest = string(m.Value)
		}
		members[i].Value = jsonreply.Quote(r.text.String() + rest)
	}
	if strings.TrimSpace(r.text.String()+rest) == "" {
		return nil, "", fmt.Errorf("%q is empty", r.Field)
	}
	return jsonreply.Join('{', members), rest, nil
}

func (r *outputReader) readObject(object jsontext.Value) (jsontext.Value, string, error) {
	object, err := r.public.Check(object)
	if err != nil || r.template == nil {
		return object, string(object), err
	}
	fields := map[string]string{}
	for _, m := range jsonreply.Members(object) {
		fields[m.Name] = jsonreply.Text(m.Value)
	}
	var text strings.Builder
	err = r.template.Execute(&text, fields)
	return object, text.String(), err
}
