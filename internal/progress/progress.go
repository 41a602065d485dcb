// Package progress draws a progress bar.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const width = 20

// Bar redraws one line on a terminal. Anywhere else, such as in a log, it writes a line for each tenth.
type Bar struct {
	out         io.Writer
	live        bool
	started     time.Time
	done, total int64
	drawn       int64 // the percentage last shown
}

// New returns a bar that is full at total.
func New(out io.Writer, total int64) *Bar {
	file, isFile := out.(*os.File)
	return &Bar{out: out, live: isFile && term.IsTerminal(int(file.Fd())), started: time.Now(), total: max(total, 1)}
}

// Add records work that is done.
func (b *Bar) Add(n int64) {
	b.done = min(b.done+n, b.total)
	percent := b.done * 100 / b.total
	if percent == b.drawn || !b.live && percent/10 == b.drawn/10 {
		return
	}
	b.drawn = percent
	left := time.Duration(float64(time.Since(b.started)) * float64(b.total-b.done) / float64(b.done))
	line := fmt.Sprintf("[%-*s] %3d%%, %v left", width, strings.Repeat("#", int(percent*width/100)), percent, left.Round(time.Second))
	if b.live {
		fmt.Fprint(b.out, "\r\x1b[K"+line)
	} else {
		fmt.Fprintln(b.out, line)
	}
}

// Close takes the bar off a terminal.
func (b *Bar) Close() {
	if b.live {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}
