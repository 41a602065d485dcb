package modelerr_test

import (
	"fmt"

	"github.com/deputy/deputy/runtime/modelerr"
)

func ExampleClassify() {
	failure := modelerr.Classify(400, "prompt is too long: 214290 tokens > 200000 maximum")
	fmt.Println(failure.Kind, failure.Window)
	// Output: the request is larger than the model's context window 200000
}

func ExampleScrub() {
	fmt.Println(modelerr.Scrub("https://me:pw@example.com/v1?code=abc refused hunter22 for claude-sonnet-4-20250514", "hunter22"))
	// Output: https://example.com/v1 refused [key] for claude-sonnet-4-20250514
}
