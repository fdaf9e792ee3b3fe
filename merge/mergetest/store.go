package mergetest

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/merge"
)

// A Store is a [merge.Store] in memory. The zero value is empty and ready to
// use. It is safe for concurrent use.
type Store struct {
	mu            sync.Mutex
	saved         map[string][]byte
	created, open int
	fault         error
}

// FailWrites makes every write fail with err, as on a full disk; nil ends that.
// Call it just before cancelling a merge to act out a kill, after which no last
// checkpoint is saved.
func (s *Store) FailWrites(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = err
}

// Checkpoints returns the names of the saved files, sorted.
func (s *Store) Checkpoints() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.saved))
}

// Spills returns how many spill files have been created, and how many are still there.
func (s *Store) Spills() (created, open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.created, s.open
}

// Save implements [merge.Store].
func (s *Store) Save(name string, write func(io.Writer) error) error {
	var content bytes.Buffer
	err := write(&content)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		return &fs.PathError{Op: "write", Path: name, Err: s.fault}
	}
	if err != nil {
		return err
	}
	if s.saved == nil {
		s.saved = map[string][]byte{}
	}
	s.saved[name] = content.Bytes()
	return nil
}

// Open implements [merge.Store].
func (s *Store) Open(name string) (io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	content, ok := s.saved[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

// Remove implements [merge.Store].
func (s *Store) Remove(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.saved, name)
	return nil
}

// Spill implements [merge.Store].
func (s *Store) Spill(string) (merge.SpillFile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created++
	s.open++
	return &spillFile{store: s}, nil
}

type spillFile struct {
	store   *Store
	content []byte
	closed  bool
}

func (f *spillFile) Write(p []byte) (int, error) {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	switch {
	case f.closed:
		return 0, fs.ErrClosed
	case f.store.fault != nil:
		return 0, f.store.fault
	}
	f.content = append(f.content, p...)
	return len(p), nil
}

func (f *spillFile) ReadAt(p []byte, offset int64) (int, error) {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	return bytes.NewReader(f.content).ReadAt(p, offset)
}

func (f *spillFile) Close() error {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.content, f.closed = nil, true
	f.store.open--
	return nil
}
