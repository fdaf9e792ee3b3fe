//go:build !linux

package proctree

import (
	"errors"
	"slices"

	"github.com/shirou/gopsutil/v3/process"
)

func listPIDs() ([]int, error) {
	listed, err := process.Pids()
	pids := make([]int, len(listed))
	for i, pid := range listed {
		pids[i] = int(pid)
	}
	return pids, err
}

func read(pid int) (Process, error) {
	p := &process.Process{Pid: int32(pid)}
	parent, err1 := p.Ppid()
	started, err2 := p.CreateTime()
	name, err3 := p.Name()
	memory, err4 := p.MemoryInfo()
	threads, err5 := p.NumThreads()
	status, err6 := p.Status()
	if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil {
		return Process{}, err
	}
	return Process{
		PID: pid, Parent: int(parent), Name: name, Threads: int(threads), RSS: int64(memory.RSS),
		started: uint64(started), zombie: slices.Contains(status, process.Zombie),
	}, nil
}

// PSS returns [errors.ErrUnsupported]: only Linux measures a proportional set size.
func PSS(int) (int64, error) { return 0, errors.ErrUnsupported }
