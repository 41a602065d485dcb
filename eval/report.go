package eval

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

// String returns each failure with what the bot said and called, and then the totals.
func (r Report) String() string {
	var text strings.Builder
	for _, result := range r.Cases {
		if result.Passed {
			continue
		}
		if fmt.Fprintf(&text, "FAIL %s", result.Name); r.Repeat > 1 {
			fmt.Fprintf(&text, " (passed %d of %d runs)", result.Passes, r.Repeat)
		}
		fmt.Fprintf(&text, "\n  %s\n\n", strings.ReplaceAll(result.explain(), "\n", "\n  "))
	}
	if fmt.Fprintf(&text, "%d of %d cases passed", r.Passed, len(r.Cases)); r.Repeat > 1 {
		fmt.Fprintf(&text, " in all %d runs", r.Repeat)
	}
	fmt.Fprintf(&text, " (%d%%). Model calls: %d. Tokens: %d in, %d out.", 100*r.Passed/max(len(r.Cases), 1), r.Usage.Calls, r.Usage.Input, r.Usage.Output)
	if r.Usage.Cost > 0 {
		fmt.Fprintf(&text, " Cost: %.4f.", r.Usage.Cost)
	}
	return text.String()
}

func (r Result) explain() string {
	var lines []string
	for _, failure := range r.Failures {
		lines = append(lines, "- "+failure)
	}
	lines = append(lines, "said: "+strings.ReplaceAll(strings.TrimSpace(r.Reply), "\n", "\n      "))
	for _, call := range r.Calls {
		lines = append(lines, "called: "+call.String())
	}
	if len(r.Unstubbed) > 0 {
		lines = append(lines, "the case has no result under tools for: "+strings.Join(r.Unstubbed, ", "))
	}
	return strings.Join(lines, "\n")
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the report as the XML that CI systems read.
func (r Report) WriteJUnit(w io.Writer) error {
	suite := junitSuite{Name: "deputy eval", Tests: len(r.Cases), Failures: r.Failed}
	for _, result := range r.Cases {
		c := junitCase{Name: result.Name, Class: "eval", Seconds: fmt.Sprintf("%.3f", result.Seconds)}
		if !result.Passed {
			c.Failure = &junitFailure{strings.Join(result.Failures, "; "), result.explain()}
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
