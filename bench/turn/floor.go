package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// floor is no peer. It shows what net/http alone costs: its requests are encoded beforehand, and it decodes nothing.
const floor = "(floor)"

func newFloor(s setup) (turn, error) {
	history, err := json.Marshal(s.history)
	_, plan, _ := scriptFor(s.pace)
	bodies := [][]byte{history, fmt.Appendf(nil, "%s %s %s", plannerMark, history, taskText), fmt.Appendf(nil, `%s "tool_call_id" %s`, history, plan)}
	if s.direct {
		bodies = bodies[:2]
	}
	client := peerClient()
	return func(ctx context.Context, show func(string)) error {
		for i, body := range bodies {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.baseURL+"/chat/completions", bytes.NewReader(body))
			if err != nil {
				return err
			}
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			for lines := bufio.NewScanner(response.Body); lines.Scan(); {
				for _, word := range []string{"step ", "done ", "end."} {
					if i == len(bodies)-1 && bytes.Contains(lines.Bytes(), []byte(word)) {
						show(word)
					}
				}
			}
			response.Body.Close()
		}
		return nil
	}, err
}
