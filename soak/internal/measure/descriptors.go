package measure

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"github.com/millrace/millrace/internal/proctree"
)

// Descriptors is the open descriptors of some processes.
type Descriptors struct {
	Count   float64
	Kinds   Breakdown // "socket", "pipe", or a file's path
	Deleted Breakdown // the bytes of each file that is deleted, and held open
}

// Descriptors lists what the processes hold open. It fills Kinds only if asked.
func (ps *Processes) Descriptors(kinds bool) (Descriptors, error) {
	if runtime.GOOS != "linux" {
		return Descriptors{}, errors.ErrUnsupported
	}
	d := Descriptors{Kinds: Breakdown{}, Deleted: Breakdown{}}
	counted := map[[2]any]bool{}
	err := ps.each(func(p proctree.Process) error {
		dir := fmt.Sprintf("/proc/%d/fd/", p.PID)
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			target, err := os.Readlink(dir + entry.Name())
			if err != nil {
				continue // closed meanwhile, as the one that listed them is
			}
			d.Count++
			if kinds {
				d.Kinds[kindOf(target)]++
			}
			if name, deleted := strings.CutSuffix(target, " (deleted)"); deleted {
				var stat syscall.Stat_t
				if syscall.Stat(dir+entry.Name(), &stat) == nil && stat.Nlink == 0 && !counted[[2]any{stat.Dev, stat.Ino}] {
					counted[[2]any{stat.Dev, stat.Ino}] = true
					d.Deleted[name] += float64(stat.Size)
				}
			}
		}
		return err
	})
	if kinds {
		d.Kinds, d.Deleted = generalise(d.Kinds), generalise(d.Deleted)
	}
	return d, err
}

// kindOf turns "socket:[123]" into "socket" and "anon_inode:[eventfd]" into "eventfd".
func kindOf(target string) string {
	if strings.HasPrefix(target, "/") {
		return target
	}
	kind, rest, _ := strings.Cut(target, ":")
	if kind == "anon_inode" {
		return strings.Trim(rest, "[]")
	}
	return kind
}
