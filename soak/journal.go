package soak

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/millrace/millrace/internal/frame"
)

// A journal file is one frame that holds a history, then a frame for each event
// since, all in JSON. It is rewritten as one frame whenever the events outweigh
// journalSlack, so it stays small however long the run.
var journalFormat = frame.Format{Magic: [4]byte{'S', 'O', 'A', 'K'}, Version: 1, Limit: 1 << 30}

const (
	historyFrame = 1
	eventFrame   = 2

	journalSuffix = ".soak"
	journalSlack  = 4 << 20
)

// isJournal also knows the temporary file of a journal that is being rewritten.
func isJournal(path string) bool {
	name := filepath.Base(path)
	return strings.HasSuffix(name, journalSuffix) ||
		strings.HasPrefix(name, ".") && strings.HasSuffix(strings.TrimRight(name, "0123456789"), journalSuffix)
}

func journalPath(dir, subject string) string {
	return filepath.Join(dir, url.PathEscape(subject)+journalSuffix)
}

// A journal writes straight to the file, so that a kill loses nothing.
type journal struct {
	path     string
	file     *os.File
	writer   *frame.Writer
	appended int
}

// rewrite replaces the file, all at once, with one that holds h.
func (j *journal) rewrite(h *history) error {
	if j.file != nil {
		ours, err1 := j.file.Stat()
		there, err2 := os.Stat(j.path)
		if err1 == nil && err2 == nil && !os.SameFile(ours, there) {
			return fmt.Errorf("another run has taken over %s: give each subject its own Options.Name", j.path)
		}
	}
	payload, err := json.Marshal(h)
	if err != nil {
		return err
	}
	data, err := journalFormat.Append(nil, historyFrame, payload)
	if err != nil {
		return err
	}
	dir := filepath.Dir(j.path)
	if err := errors.Join(j.close(), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if err := renameio.WriteFile(j.path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	j.writer, j.appended = journalFormat.NewWriter(j.file), 0
	return nil
}

// append records e, which has been applied to h.
func (j *journal) append(h *history, e event) error {
	if j.appended > journalSlack {
		return j.rewrite(h)
	}
	payload, err := json.Marshal(e)
	if err != nil {
		return err
	}
	j.appended += frame.HeaderSize + len(payload)
	return j.writer.Write(eventFrame, payload)
}

func (j *journal) close() error {
	if j.file == nil {
		return nil
	}
	file := j.file
	j.file = nil
	return file.Close()
}

// readHistory replays a journal. A last event that was cut short is left out.
func readHistory(path string) (*history, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	frames := journalFormat.NewReader(bufio.NewReader(file))
	h := new(history)
	if err := readFrame(frames, historyFrame, h); err != nil {
		return nil, fmt.Errorf("journal %s: %w", path, err)
	}
	for {
		var e event
		err := readFrame(frames, eventFrame, &e)
		if err == nil && slices.ContainsFunc(e.Readings, func(r reading) bool { return r.Track < 0 || r.Track >= len(h.Tracks) }) {
			err = frame.ErrDamaged
		}
		switch {
		case err == nil:
			h.apply(e)
		case errors.Is(err, io.EOF), errors.Is(err, frame.ErrTorn):
			return h, nil
		default:
			h.fail(Inconclusive, fmt.Sprintf("the journal is lost after %s: %v", formatDuration(h.Subject.Elapsed), err))
			return h, nil
		}
	}
}

func readFrame(frames *frame.Reader, want byte, into any) error {
	kind, payload, err := frames.Read(nil)
	if err != nil {
		return err
	}
	if kind != want {
		return frame.ErrDamaged
	}
	return json.Unmarshal(payload, into)
}

// ReadJournal returns the report of every subject that has a journal in dir,
// whether its run finished, was killed or is still going. The series of an
// unfinished run have their verdicts, but the subject does not pass.
func ReadJournal(dir string) (Report, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Report{}, fmt.Errorf("soak: %w", err)
	}
	var reports []Report
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), journalSuffix) {
			continue
		}
		h, err := readHistory(filepath.Join(dir, entry.Name()))
		if err != nil {
			return Report{}, fmt.Errorf("soak: %w", err)
		}
		if !h.Finished {
			h.fail(Inconclusive, fmt.Sprintf("the run is unfinished after %s: %s", formatDuration(h.Subject.Elapsed), h.howItEnded(false)))
		}
		reports = append(reports, h.report())
	}
	if len(reports) == 0 {
		return Report{}, fmt.Errorf("soak: no journal (*%s) in %s: %w", journalSuffix, dir, fs.ErrNotExist)
	}
	return Merge(reports...), nil
}
