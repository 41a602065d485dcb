package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/thinking"
)

// outputReader reads a reply that should hold an object.
type outputReader struct {
	*output
	ctx      context.Context
	renderer Renderer
	rendered strings.Builder // by the renderer, from the latest chunk
	json     jsonreply.Reader
	filter   thinking.Filter
	text     strings.Builder // what has been shown
	nested   strings.Builder // a Field that opens with a brace, and so may be the whole object again
}

func (o *output) newReader(ctx context.Context, request *Request) *outputReader {
	r := &outputReader{output: o, ctx: ctx, json: jsonreply.Reader{Field: o.Field}}
	if o.Render != nil {
		r.renderer = o.Render(ctx, request)
		r.json.Finished = func(path []string, value jsontext.Value) {
			if !slices.ContainsFunc(path, isReasoning) {
				r.rendered.WriteString(r.renderer.Part(path, withoutReasoning(value)))
			}
		}
	}
	return r
}

func (r *outputReader) write(chunk string) string {
	text := r.filter.Write(r.json.Write(chunk))
	if r.filter.Unopened {
		return ""
	}
	if r.rendered.Len() > 0 {
		defer r.rendered.Reset()
		r.text.WriteString(r.rendered.String())
		return r.rendered.String()
	}
	if r.nested.Len() > 0 || r.text.Len() == 0 && strings.HasPrefix(strings.TrimSpace(text), "{") {
		r.nested.WriteString(text)
		return ""
	}
	r.text.WriteString(text)
	return text
}

func (r *outputReader) finish(reply *answer, _, whole bool, show func(string)) jsontext.Value {
	rest := r.nested.String() + r.filter.Close()
	reply.Text = r.text.String()
	kept := reply.kept
	reply.kept = ""
	object, err := r.json.Object()
	if err == nil {
		for _, m := range jsonreply.Members(object) {
			// A model may capitalise the name. That is still its scratch space, unless the schema asks for it so.
			if strings.EqualFold(m.Name, reasoningField) && jsonreply.Get(jsonreply.Get(r.public.raw, "properties"), m.Name) == nil {
				reply.Reasoning, object = paragraphs(reply.Reasoning, jsonreply.Text(m.Value)), without(object, m.Name)
			}
		}
	}
	if !whole || len(reply.Calls) > 0 {
		return nil
	}
	if err != nil && reply.Truncated || errors.Is(err, jsonreply.ErrUnfinished) {
		err = ErrTruncated
	}
	if err == nil && r.Field != "" {
		object, rest, err = r.readField(object, rest)
		if err == nil && kept != "" {
			object, reply.Text, rest = withMember(object, r.Field, jsonreply.Quote(kept)), kept, ""
		}
		if err == nil && r.renderer == nil {
			if object, err = r.checkOthers(object); err != nil && reply.shown {
				show(rest)
				reply.kept = reply.Text + rest
			}
			reply.echo = string(object)
		}
	} else if err == nil {
		reply.echo = string(object)
		object, rest, err = r.readObject(object)
	}
	if err == nil && r.Check != nil {
		var stop Stop
		stop, err = r.Check(r.ctx, reply.Text+rest, object)
		reply.stop = cmp.Or(stop, reply.stop)
	}
	if reply.flaw = err; err != nil {
		return nil
	}
	if reply.Text += rest; reply.shown {
		show(rest)
	} else {
		show(reply.Text)
	}
	return object
}

// checkOthers validates the fields beside Field. With an error it returns the object as it was.
func (r *outputReader) checkOthers(object jsontext.Value) (jsontext.Value, error) {
	others, err := r.others.Check(without(object, r.Field))
	if err != nil {
		return object, err
	}
	for _, m := range jsonreply.Members(object) { // in their order, as the check mended them
		if mended := jsonreply.Get(others, m.Name); mended != nil {
			object = withMember(object, m.Name, mended)
		} else if m.Name != r.Field {
			object = without(object, m.Name)
		}
	}
	return object, nil
}

func withMember(object jsontext.Value, name string, value jsontext.Value) jsontext.Value {
	members := jsonreply.Members(object)
	members[slices.IndexFunc(members, func(m jsonreply.Member) bool { return m.Name == name })].Value = value
	return jsonreply.Join('{', members)
}

// readField returns the object and the text of Field that has not been streamed.
func (r *outputReader) readField(object jsontext.Value, rest string) (jsontext.Value, string, error) {
	members := jsonreply.Members(object)
	field := &members[slices.IndexFunc(members, func(m jsonreply.Member) bool { return m.Name == r.Field })]
	var rendered string
	var checks jsontext.Value
	if r.renderer != nil {
		rendered, checks = r.renderer.Close()
	}
	if inner := jsontext.Value(rest); r.nested.Len() > 0 && inner.IsValid() {
		rest = readable(inner, r.Field)
	} else if kind := field.Value.Kind(); kind == '{' && r.renderer != nil {
		rest = rendered
	} else if kind == '{' || kind == '[' || kind == '0' {
		rest = readable(field.Value, r.Field)
	}
	switch text := r.text.String() + rest; {
	case r.filter.Unopened:
		return nil, "", fmt.Errorf("%q began inside a thought", r.Field)
	case strings.TrimSpace(text) == "":
		return nil, "", fmt.Errorf("%q is empty", r.Field)
	default:
		field.Value = jsonreply.Quote(text)
		if members = slices.DeleteFunc(members, func(m jsonreply.Member) bool { return checks != nil && m.Name == checksField }); checks != nil {
			members = append(members, jsonreply.Member{Name: checksField, Value: checks})
		}
		return jsonreply.Join('{', members), rest, nil
	}
}

// readable renders an answer that came as JSON, with no reasoning at any depth.
func readable(value jsontext.Value, field string) string {
	if inner := jsonreply.Get(value, field); inner != nil {
		value = inner
	}
	return jsonreply.Text(withoutReasoning(value))
}

// isReasoning knows the names under which models put their thoughts inside an answer.
func isReasoning(name string) bool {
	return slices.Contains([]string{reasoningField, "thinking", "thought", "thoughts"}, strings.ToLower(name))
}

func withoutReasoning(value jsontext.Value) jsontext.Value {
	switch kind := value.Kind(); kind {
	case '"':
		text, _ := thinking.Split(jsonreply.Text(value))
		return jsonreply.Quote(text)
	case '{', '[':
		members := slices.DeleteFunc(jsonreply.Members(value), func(m jsonreply.Member) bool { return isReasoning(m.Name) })
		for i, m := range members {
			members[i].Value = withoutReasoning(m.Value)
		}
		return jsonreply.Join(kind, members)
	}
	return value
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
