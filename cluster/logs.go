package cluster

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

// Logs returns the names of the job's logs, one for each start of a process: ROLE-INDEX.LAUNCH.TIME.log. A log holds
// all that the process printed.
func (h *Handle) Logs() ([]string, error) {
	names, err := h.view.store.List(logsDir)
	return names, prefixed(err)
}

// OpenLog opens one of [Handle.Logs], as far as it has been written.
func (h *Handle) OpenLog(name string) (io.ReadCloser, error) {
	f, size, err := h.view.store.Open(path.Join(logsDir, path.Base(name)))
	if err != nil {
		return nil, prefixed(err)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, 0, size), f}, nil
}

func logPrefix(p Process) string { return fmt.Sprintf("%s-%d.%d.", p.Role, p.Index, p.Launch) }

// logFile creates the process's log on first use. Its name has the time, since an engine may restart the process.
func (s *session) logFile() (shareddir.Writer, error) {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	if s.log != nil {
		return s.log, nil
	}
	name := logPrefix(s.process) + time.Now().UTC().Format("20060102T150405.000000000") + ".log"
	log, err := s.Unsynced().Create(path.Join(logsDir, name))
	if err == nil {
		s.log = log
	}
	return log, err
}

func (s *session) closeLog() error {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	if s.log == nil {
		return nil
	}
	return s.log.Close()
}

// logWriter writes to a session's log.
type logWriter struct{ s *session }

func (w logWriter) Write(p []byte) (int, error) {
	log, err := w.s.logFile()
	if err != nil {
		return 0, err
	}
	return log.Write(p)
}

// obituary says how a process ended, with the line of its log that is most likely to say why.
func (s store) obituary(status Status) string {
	text := status.String()
	if status.State != Failed {
		return text
	}
	names, _ := s.List(logsDir) // The log only adds detail.
	for _, base := range slices.Backward(names) {
		if name := path.Join(logsDir, base); strings.HasPrefix(base, logPrefix(status.Process)) {
			return fmt.Sprintf("%s: %s (see %s)", text, lastWords(s.tail(name)), s.Path(name))
		}
	}
	return text
}

func (s store) tail(name string) []byte {
	f, size, err := s.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	tail := make([]byte, min(size, 256<<10))
	n, _ := f.ReadAt(tail, size-int64(len(tail)))
	return tail[:n]
}

// lastWords returns the line with which Go's runtime opens a crash report or, failing that, the last line.
func lastWords(log []byte) string {
	var last []byte
	for line := range bytes.Lines(bytes.TrimSpace(log)) {
		last = bytes.TrimSpace(line)
		if bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")) {
			break
		}
	}
	return fmt.Sprintf("%.300q", last)
}
