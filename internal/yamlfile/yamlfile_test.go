package yamlfile_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/internal/yamlfile"
)

func TestAliasesThatMultiplyOrLoopAreRefused(t *testing.T) {
	levels := "l0: &l0 [a]\n"
	for i := range 9 {
		levels += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 9))
	}
	long := "a: &a " + strings.Repeat("x", 10_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"
	for text, cause := range map[string]string{levels: "aliases", "a: 1\n---\n" + levels: "aliases", long: "aliases", "a: &a [*a]": "itself"} {
		_, err := yamlfile.NewLoader([]byte(text))
		want.In(t, fmt.Sprint(err), "line ", cause)
	}
}

func TestOrdinaryAliasesAreRead(t *testing.T) {
	loader, err := yamlfile.NewLoader([]byte("- &order {id: 007, total: 19.90}\n" + strings.Repeat("- *order\n", 5000)))
	want.NoError(t, err)
	var document yaml.Node
	want.NoError(t, loader.Load(&document))
	text, err := yamlfile.JSON(document.Content[0])
	want.NoError(t, err)
	want.Equal(t, "copies", strings.Count(string(text), `{"id":"007","total":19.90}`), 5001)
}
