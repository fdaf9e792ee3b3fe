package measure

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/millrace/millrace/internal/proctree"
)

// Processes is a process, with or without its descendants. It is safe for concurrent use.
type Processes struct {
	root     int
	children bool

	mu   sync.Mutex
	tree *proctree.Tree
}

// NewProcesses returns the process pid, and its descendants if children is set.
func NewProcesses(pid int, children bool) *Processes {
	return &Processes{root: pid, children: children, tree: proctree.New(pid)}
}

// List returns the live processes and the zombies, or [proctree.ErrGone] once the root has ended.
func (ps *Processes) List() (live, zombies []proctree.Process, err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if live, err = ps.tree.Processes(); err != nil {
		return nil, nil, err
	}
	stranger := func(p proctree.Process) bool {
		ours := p.Name == smiProgram && p.Parent == os.Getpid() // the GPU probe runs it
		return p.PID != ps.root && (ours || !ps.children)
	}
	live, zombies = slices.DeleteFunc(live, stranger), slices.DeleteFunc(slices.Clone(ps.tree.Zombies()), stranger)
	if !slices.ContainsFunc(live, func(p proctree.Process) bool { return p.PID == ps.root }) {
		return nil, nil, proctree.ErrGone
	}
	return live, zombies, nil
}

// everyone returns the whole tree, with or without its root.
func (ps *Processes) everyone() []proctree.Process {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	live, _ := ps.tree.Processes()
	return live
}

// Alive says whether any process of the tree is left.
func (ps *Processes) Alive() bool { return len(ps.everyone()) > 0 }

// SignalGroup signals, once each, the process group that the root leads and the
// descendants that have left it. Any of them may have just ended.
func (ps *Processes) SignalGroup(signal syscall.Signal) {
	for _, p := range ps.everyone() {
		if group, err := syscall.Getpgid(p.PID); err == nil && group != ps.root {
			_ = syscall.Kill(p.PID, signal)
		}
	}
	_ = syscall.Kill(-ps.root, signal)
}

// A Figure measures one process.
type Figure func(proctree.Process) (float64, error)

// RSS is a process's resident bytes.
func RSS(p proctree.Process) (float64, error) { return float64(p.RSS), nil }

// Threads is a process's threads.
func Threads(p proctree.Process) (float64, error) { return float64(p.Threads), nil }

// PSS is a process's resident bytes, with shared pages divided among their users.
func PSS(p proctree.Process) (float64, error) {
	pss, err := proctree.PSS(p.PID)
	return float64(pss), err
}

// each visits the live processes. It passes over a child that ends meanwhile or
// that is not ours to read; a root that is not ours to read is unsupported.
func (ps *Processes) each(visit func(proctree.Process) error) error {
	live, _, err := ps.List()
	if err != nil {
		return err
	}
	for _, p := range live {
		switch err := visit(p); {
		case err == nil || p.PID != ps.root:
		case errors.Is(err, os.ErrPermission):
			return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
		default:
			return err
		}
	}
	return nil
}

// Sum adds up a figure over the processes.
func (ps *Processes) Sum(figure Figure) (total float64, err error) {
	err = ps.each(func(p proctree.Process) error {
		value, err := figure(p)
		total += value
		return err
	})
	return total, err
}

// Split gives a figure for each process.
func (ps *Processes) Split(figure Figure) (Breakdown, error) {
	parts := Breakdown{}
	err := ps.each(func(p proctree.Process) error {
		value, err := figure(p)
		parts[fmt.Sprintf("%s (pid %d)", describe(p), p.PID)] = value
		return err
	})
	return generalise(parts), err
}

// ByProgram counts the processes that run each program.
func (ps *Processes) ByProgram() (Breakdown, error) {
	live, zombies, err := ps.List()
	counts := Breakdown{}
	for _, p := range live {
		counts[describe(p)]++
	}
	for _, p := range zombies {
		counts[p.Name+" (ended, never waited for)"]++
	}
	return counts, err
}

// describe gives a process's name, and its script if it seems to run one. The
// rest of a command line may hold secrets, and reports are passed around.
func describe(p proctree.Process) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
	for _, arg := range strings.Split(string(line), "\x00")[1:] {
		if slices.Contains([]string{".py", ".sh", ".js", ".rb", ".pl", ".jar", ".R", ".jl"}, path.Ext(arg)) {
			return p.Name + " " + path.Base(arg)
		}
	}
	return p.Name
}
