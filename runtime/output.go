package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/template"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/deputy/deputy/internal/jsonreply"
)

const reasoningField, checksField = "reasoning", "checks"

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
	// object is unfinished. If another field is then invalid, the text stays and the rest is asked for again.
	Field string
	// Template makes the text instead, from the whole object, as in "{{.title}}: {{.steps}}".
	// Lists and objects come out as Markdown lists. With neither, the text is the JSON.
	Template string

	// Render, if set, starts the [Renderer] for the reply to a request, which judges the
	// object in place of Schema. A Field that is a string is shown as it is.
	Render func(context.Context, *Request) Renderer
	// Form, if set, tells the model what to write, in place of a description of the schema.
	Form string

	// Check can refuse a valid object, with a reason for the model, or say why the run stops.
	Check func(ctx context.Context, text string, object jsontext.Value) (Stop, error)
}

// OutputOf decodes the object of a run's result, as in OutputOf[Ticket](agent.Run(ctx, history...)).
func OutputOf[T any](result *Result, err error) (object T, _ error) {
	if err == nil {
		err = json.Unmarshal(result.Output, &object, jsonv1.DefaultOptionsV1())
	}
	return object, err
}

// A Renderer makes text of an object while the model writes it. What it is given holds no reasoning.
type Renderer interface {
	// Part is given each finished value down to the third level, with the names that lead
	// to it, such as ["final_answer", "steps", ""] for an item of a list. It returns the text to show.
	Part(path []string, value jsontext.Value) string
	// Close returns the rest of the text, and a report that becomes the member "checks" of [Result.Output].
	Close() (string, jsontext.Value)
}

type output struct {
	Output
	others         *Schema // without the reasoning and Field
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
	o := &output{Output: config, public: config.Schema.Without(reasoningField), others: config.Schema.Without(reasoningField, config.Field)}
	switch {
	case o.Schema == nil:
		return nil, errors.New("its Output has no Schema")
	case o.public.err != nil:
		return nil, fmt.Errorf("output schema: %w", o.public.err)
	case o.Field != "" && o.Template != "":
		return nil, errors.New("its Output has both a Field and a Template")
	case o.Field != "" && jsonreply.Get(jsonreply.Get(o.public.raw, "properties"), o.Field) == nil:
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
	return form{&Format{Name: portableName(cmp.Or(o.Name, "answer")), Schema: schema.raw}, o.describe(schema)}
}

// describe is for the prompt, since some servers enforce a schema without showing it to the model.
// A streamed answer is asked for in words where they suffice: shown JSON, small models write JSON into it.
func (o *output) describe(schema *Schema) string {
	if o.Form != "" {
		return o.Form
	}
	words := []string{"Reply with one JSON object."}
	for _, m := range jsonreply.Members(jsonreply.Get(schema.raw, "properties")) {
		description, kind := jsonreply.Text(jsonreply.Get(m.Value, "description")), jsonreply.Text(jsonreply.Get(m.Value, "type"))
		if o.Field == "" || description == "" || jsonreply.Get(m.Value, "enum") != nil || kind != "string" && kind != "boolean" {
			return "Give your answer as one JSON object and nothing else, following this JSON Schema:\n" + string(schema.raw)
		}
		words = append(words, fmt.Sprintf("%q is %s.", m.Name, strings.TrimSuffix(description, ".")))
	}
	return strings.Join(words, " ")
}

func (o *output) formFor(info ModelInfo) form {
	if info.ThinksNatively {
		return o.terse
	}
	return o.spelled
}
