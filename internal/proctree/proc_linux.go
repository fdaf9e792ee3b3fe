package proctree

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

func listPIDs() ([]int, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

func read(pid int) (Process, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Process{}, err
	}
	// The name is in brackets, and may hold brackets and spaces itself.
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(fields) < 22 {
		return Process{}, fmt.Errorf("process %d has a malformed stat file", pid)
	}
	field := func(number int) int64 { // as proc_pid_stat(5) numbers them
		n, _ := strconv.ParseInt(fields[number-3], 10, 64)
		return n
	}
	p := Process{
		PID: pid, Parent: int(field(4)), group: int(field(5)), Name: string(stat[open+1 : end]),
		Threads: int(field(20)), started: uint64(field(22)), RSS: field(24) * int64(os.Getpagesize()),
	}
	// A process whose first thread has ended shows as a zombie while the others run.
	p.zombie = (fields[0] == "Z" || fields[0] == "X") && p.Threads <= 1
	return p, nil
}

// PSS returns a process's proportional set size in bytes: its resident memory, with
// each shared page divided among those who share it. The kernel walks the
// process's page tables for it, which takes milliseconds for each gigabyte.
func PSS(pid int) (int64, error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("process %d has no PSS: %w", pid, ErrGone)
	}
	return kib << 10, nil
}
