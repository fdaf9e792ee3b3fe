// Package sim is the private meeting place of cluster and its in-memory backend.
package sim

import (
	"context"
	"io"

	"github.com/millrace/millrace/internal/shareddir"
)

// Storage is embedded by a backend whose job directories are not on disk.
type Storage struct {
	root    *shareddir.Dir
	scratch func(path string) (string, error)
}

// NewStorage returns storage under root. For a task that insists on a real directory, scratch gives the one that
// stands for a path under root.
func NewStorage(root *shareddir.Dir, scratch func(path string) (string, error)) Storage {
	return Storage{root, scratch}
}

func (s Storage) storage() Storage { return s }

// Root returns the directory under which backend keeps jobs, or nil if it keeps them on disk.
func Root(backend any) *shareddir.Dir { return storageOf(backend).root }

// Scratch returns the function that was given to [NewStorage].
func Scratch(backend any) func(path string) (string, error) { return storageOf(backend).scratch }

func storageOf(backend any) Storage {
	if b, ok := backend.(interface{ storage() Storage }); ok {
		return b.storage()
	}
	return Storage{}
}

// Process is what a simulated process has in place of an operating system.
type Process struct {
	Node string
	Root *shareddir.Dir
	// Die kills the process, by a crash or for memory.
	Die func(outOfMemory bool)
	// Fault fails every write once the process has been killed: a goroutine cannot be ended, but it can be cut off.
	Fault func(path string) error
	// Ranked is told the process's rank, which in a job is not its index.
	Ranked func(rank int)
	// Go starts a goroutine that may outlive the process, as a task that ignores its context does.
	Go func(func())
	// Exec stands in for running a command.
	Exec func(ctx context.Context, args, env []string, stdin io.Reader, stdout io.Writer) error
}

type key struct{}

// With returns a context that carries p.
func With(ctx context.Context, p Process) context.Context { return context.WithValue(ctx, key{}, p) }

// From returns the simulated process that ctx belongs to, if it does.
func From(ctx context.Context) (Process, bool) {
	p, ok := ctx.Value(key{}).(Process)
	return p, ok
}
