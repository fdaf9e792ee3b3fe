package local

import "syscall"

// The parent-death signal covers the moment before the janitor knows of the process.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
