package sse_test

import (
	"fmt"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/internal/want"
)

func readAll(source io.Reader) (events []string) {
	reader := sse.NewReader(source)
	defer reader.Release()
	for event, err := reader.Next(); err == nil; event, err = reader.Next() {
		events = append(events, string(event.Name)+"="+string(event.Data))
	}
	return events
}

func ExampleReader() {
	fmt.Printf("%q\n", readAll(strings.NewReader("\uFEFFevent: a\r\ndata: 1\r\ndata:2\r\n\r\n: ping\n\ndata: 3\r\rdata: 4")))
	// Output: ["a=1\n2" "=3" "=4"]
}

func FuzzEventsSurviveCuttingAndWriting(f *testing.F) {
	f.Add("event: a\r\ndata: 1\r\n\r\ndata\n\n:c\rdata: 2")
	f.Add("data: " + strings.Repeat("x", 9000) + "\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		whole, cut := readAll(strings.NewReader(text)), readAll(iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(text))))
		if !slices.Equal(whole, cut) {
			t.Errorf("whole: %q, cut: %q", whole, cut)
		}
		recorder := httptest.NewRecorder()
		writer := sse.NewWriter(recorder, time.Hour)
		want.NoError(t, writer.Send("n", "1", []byte(text)))
		writer.Close()
		want.Equal(t, "event", strings.Join(readAll(recorder.Body), "|"), "n="+strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	})
}

func TestKeepAlivesGoOutUntilClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := httptest.NewRecorder()
		writer := sse.NewWriter(recorder, 2*time.Second)
		time.Sleep(5 * time.Second)
		writer.Close()
		time.Sleep(5 * time.Second)
		want.Equal(t, "body", recorder.Body.String(), ": keep-alive\n\n: keep-alive\n\n")
	})
}

func TestAnOversizedEventIsRefused(t *testing.T) {
	_, err := sse.NewReader(strings.NewReader("data: " + strings.Repeat("x", sse.MaxEvent+1))).Next()
	want.Error(t, err, sse.ErrTooLarge)
}
