package cgroup

import "io/fs"

// OpenFS returns the groups of process 7 under root, on a machine with the given memory.
func OpenFS(root fs.FS, machine Memory) *Group {
	return open(root, 7, func() (Memory, error) { return machine, nil })
}
