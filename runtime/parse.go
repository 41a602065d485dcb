package runtime

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/textfile"
)

// ParseHistory reads one conversation in OpenAI's format: a JSON array of
// messages, an object with "messages", or one message a line. An error names its line.
func ParseHistory(text []byte) ([]Message, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, historyError(text, 0, errors.New("it is empty: write [] for no messages"))
	}
	var history []Message
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	for whole := false; len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0; {
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, historyError(text, 0, err)
		}
		start := decoder.InputOffset() - int64(len(value))
		var wrapped struct {
			Messages []Message `json:"messages"`
		}
		single := value.Kind() != '[' && jsonreply.Get(value, "messages") == nil
		switch {
		case whole || !single && history != nil:
			err = errors.New("a second conversation starts here: give only one")
		case single:
			wrapped.Messages = make([]Message, 1)
			err = json.Unmarshal(value, &wrapped.Messages[0])
		case value.Kind() == '[':
			err = json.Unmarshal(value, &wrapped.Messages)
		default:
			err = json.Unmarshal(value, &wrapped)
		}
		if err != nil {
			return nil, historyError(text, start, err)
		}
		history, whole = append(history, wrapped.Messages...), !single
	}
	return history, nil
}

func historyError(text []byte, offset int64, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset += syntax.ByteOffset
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		offset += semantic.ByteOffset
	}
	return fmt.Errorf("line %d: %w: %s", textfile.Line(text, offset), ErrInvalid, jsonreply.Explain(err))
}
