package shareddir

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
)

// memory is a tree of files. Nothing blocks while its mutex is held, so it is safe under synctest.
type memory struct {
	mu    sync.RWMutex
	nodes map[string]*node // by full path
}

type node struct {
	children map[string]struct{} // nil for a file
	data     []byte
	locked   bool
	parent   *node
	changed  chan struct{} // of a directory, while anybody waits for it
}

func newMemory() *memory {
	return &memory{nodes: map[string]*node{"/": {children: map[string]struct{}{}}}}
}

func (m *memory) find(op, name string) (*node, error) {
	if n := m.nodes[name]; n != nil {
		return n, nil
	}
	return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrNotExist}
}

func (m *memory) add(name string, n *node, how manner) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	parent, err := m.find("create", path.Dir(name))
	if err != nil {
		return err
	}
	if parent.children == nil {
		return &fs.PathError{Op: "create", Path: name, Err: fs.ErrInvalid}
	}
	if old := m.nodes[name]; old != nil && (how&replace == 0 || old.children != nil) {
		return &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
	}
	parent.children[path.Base(name)] = struct{}{}
	if m.nodes[name], n.parent = n, parent; how&quiet == 0 {
		n.announce()
	}
	return nil
}

// announce tells those who wait for n, or for a directory above it.
func (n *node) announce() {
	for ; n != nil; n = n.parent {
		if n.changed != nil {
			close(n.changed)
			n.changed = nil
		}
	}
}

func (m *memory) changed(name string) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.nodes[name]
	if n == nil {
		return nil
	}
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	return n.changed
}

func (m *memory) open(name string) (Reader, int64, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	n, err := m.find("open", name)
	if err != nil {
		return nil, 0, err
	}
	return &memoryFile{m: m, n: n}, int64(len(n.data)), nil
}

func (m *memory) list(name string) ([]string, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	n, err := m.find("open", name)
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Keys(n.children)), nil
}

func (m *memory) exists(name string) (bool, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.nodes[name] != nil, nil
}

func (m *memory) mkdir(name string, _ bool) error {
	return m.add(name, &node{children: map[string]struct{}{}}, 0)
}

func (m *memory) put(name string, data []byte, how manner) error {
	return m.add(name, &node{data: bytes.Clone(data)}, how)
}

func (m *memory) create(name string) (Writer, error) {
	f := &memoryFile{m: m, n: &node{}}
	return f, m.add(name, f.n, replace)
}

func (m *memory) claim(name, owner string) error {
	return m.add(name, &node{data: []byte(owner)}, 0)
}

func (m *memory) owner(name string) (string, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	n, err := m.find("readlink", name)
	if err != nil {
		return "", err
	}
	return string(n.data), nil
}

func (m *memory) sync(string) error { return nil }

func (m *memory) remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unlink(name)
	return nil
}

func (m *memory) unlink(name string) {
	n := m.nodes[name]
	if n == nil {
		return
	}
	for child := range n.children {
		m.unlink(path.Join(name, child))
	}
	if n.announce(); name != "/" {
		delete(m.nodes, name)
		delete(m.nodes[path.Dir(name)].children, path.Base(name))
	}
}

func (m *memory) lock(name string) (io.Closer, error) {
	_ = m.add(name, &node{}, 0) // If it is neither made nor there already, find says so.
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.find("lock", name)
	if err != nil {
		return nil, err
	}
	if n.locked {
		return nil, ErrLocked
	}
	n.locked = true
	return &memoryFile{m: m, n: n, locks: true}, nil
}

type memoryFile struct {
	m     *memory
	n     *node
	next  int64 // where Write goes on
	locks bool
}

func (f *memoryFile) ReadAt(p []byte, off int64) (int, error) {
	f.m.mu.RLock()
	defer f.m.mu.RUnlock()
	return bytes.NewReader(f.n.data).ReadAt(p, off)
}

func (f *memoryFile) Write(p []byte) (int, error) {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	f.next += int64(len(p))
	return f.n.writeAt(p, f.next-int64(len(p))), nil
}

func (f *memoryFile) WriteAt(p []byte, off int64) (int, error) {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	return f.n.writeAt(p, off), nil
}

func (n *node) writeAt(p []byte, off int64) int {
	if short := int(off) + len(p) - len(n.data); short > 0 {
		n.data = append(n.data, make([]byte, short)...)
	}
	return copy(n.data[off:], p)
}

func (f *memoryFile) Close() error {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	if f.locks {
		f.n.locked, f.locks = false, false
	}
	return nil
}
