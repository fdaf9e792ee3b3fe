package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawEvery = 100 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// A statusLine is the last line of a terminal, redrawn in place.
type statusLine struct {
	mu       sync.Mutex
	terminal *os.File // nil if there is none
	drawn    time.Time
	visible  bool
}

func newStatusLine(w io.Writer) *statusLine {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		return &statusLine{terminal: f}
	}
	return &statusLine{}
}

func (s *statusLine) show(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.terminal == nil || time.Since(s.drawn) < redrawEvery {
		return
	}
	width, _, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	// A line that wraps cannot be erased.
	fmt.Fprintf(s.terminal, "%s%.*s", eraseLine, width-1, fmt.Sprintf(format, args...))
	s.drawn, s.visible = time.Now(), true
}

// erase needs s.mu held.
func (s *statusLine) erase() {
	if s.visible {
		fmt.Fprint(s.terminal, eraseLine)
		s.visible = false
	}
}

func (s *statusLine) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	s.terminal = nil
}

// above returns a writer to w whose text never mixes with the line.
func (s *statusLine) above(w io.Writer) io.Writer { return aboveWriter{s, w} }

type aboveWriter struct {
	line *statusLine
	w    io.Writer
}

func (a aboveWriter) Write(p []byte) (int, error) {
	a.line.mu.Lock()
	defer a.line.mu.Unlock()
	a.line.erase()
	return a.w.Write(p)
}
