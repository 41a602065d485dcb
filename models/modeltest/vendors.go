package modeltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// vendors are the providers whose rules differ, with the paths to the schemas in their requests.
var vendors = []struct {
	model              string
	tool, reply        []rule
	toolPath, jsonPath []string
}{
	{"openai/m", openAITool, openAIStrict, []string{"parameters"}, []string{"text", "format", "schema"}},
	{"azure/m", openAITool, openAIStrict, chatTool, chatFormat},
	{"anthropic/m", anthropicTool, anthropicStrict, []string{"input_schema"}, []string{"output_config", "format", "schema"}},
	{"gemini/m", gemini, gemini, chatTool, chatFormat},
	{"llamacpp/m", grammar, grammar, chatTool, chatFormat},
}

var chatTool, chatFormat = []string{"function", "parameters"}, []string{"response_format", "json_schema", "schema"}

// CheckTools returns what OpenAI, Azure, Anthropic, Gemini or llama.cpp would refuse in the tools as Deputy sends them.
// It goes by their published rules and error messages, and uses no network.
func CheckTools(tools ...runtime.ToolSpec) (flaws error) {
	for _, v := range vendors {
		body, err := requestTo(v.model, &runtime.Request{Tools: tools})
		sent := jsonreply.Members(jsonreply.Get(body, "tools"))
		if err != nil || len(sent) != len(tools) {
			return errors.Join(fmt.Errorf("%s is sent %d of %d tools", v.model, len(sent), len(tools)), err)
		}
		for i, tool := range sent {
			if schema := at(tool.Value, v.toolPath); schema != nil || v.model != "gemini/m" { // where no parameters are no schema
				flaws = errors.Join(flaws, check(v.model+", tool "+tools[i].Name, schema, v.tool))
			}
		}
	}
	return flaws
}

// CheckFormat is [CheckTools] for the schema of a reply. One that OpenAI or Anthropic could not enforce fails too.
func CheckFormat(format runtime.Format) (flaws error) {
	for _, v := range vendors {
		body, err := requestTo(v.model, &runtime.Request{Format: &format})
		flaws = errors.Join(flaws, err, check(v.model+", format "+format.Name, at(body, v.jsonPath), v.reply))
		if parent := at(body, v.jsonPath[:len(v.jsonPath)-1]); v.model != "gemini/m" && v.model != "llamacpp/m" && jsonreply.Get(parent, "strict").Kind() == 'f' {
			flaws = errors.Join(flaws, fmt.Errorf("%s, format %s: it is not sent as strict", v.model, format.Name))
		}
	}
	return flaws
}

func at(value jsontext.Value, path []string) jsontext.Value {
	for _, name := range path {
		value = jsonreply.Get(value, name)
	}
	return value
}

// recorder is a transport that keeps a request's body, and refuses its key.
type recorder struct{ body []byte }

func (r *recorder) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	r.body, err = io.ReadAll(request.Body)
	return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, err
}

func requestTo(name string, request *runtime.Request) (jsontext.Value, error) {
	sent := &recorder{}
	config := models.Config{Name: name, APIKey: "test-key", HTTPClient: &http.Client{Transport: sent}}
	if name == "azure/m" {
		config.BaseURL = "http://127.0.0.1/openai/v1"
	}
	model, err := models.New(config)
	if err != nil {
		return nil, err
	}
	request.Messages = []runtime.Message{runtime.User("Hi")}
	_, _ = model.Generate(context.Background(), request, func(string) {}) // only the request matters
	return sent.body, json.Unmarshal(sent.body, new(jsontext.Value))
}
