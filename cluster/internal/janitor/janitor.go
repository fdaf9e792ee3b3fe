// Package janitor clears up after a program that may be killed before it can do so itself.
package janitor

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// script waits for its input to end, which happens however the program does. It then kills the session that it was
// told of: the leader's process group everywhere and, where /proc lists them, the session's other groups too.
const script = `
trap '' HUP INT TERM
read -r session
read -r _
if [ -n "$session" ]; then
	kill -KILL "-$session"
	for _ in 1 2 3 4 5; do
		left=$(grep -lE "\) [^ZX] [0-9]+ [0-9]+ $session [^)]*\$" /proc/[0-9]*/stat)
		[ -n "$left" ] || break
		for stat in $left; do
			stat=${stat#/proc/}
			kill -KILL "${stat%/stat}"
		done
	done
fi
for _ in 1 2 3 4 5; do
	[ -e "$1" ] || exit 0
	rm -rf -- "$1" && exit 0
	chmod -R u+rwx -- "$1"
	sleep 0.2
done
`

// A Janitor removes a directory, and kills a session, when it is told to or when this program ends. It is a shell,
// which takes a millisecond to start and runs none of the program's own code. Without a shell it acts only when told.
type Janitor struct {
	dir     string
	session int
	shell   *exec.Cmd // nil if it could not be started
	orders  io.WriteCloser
}

// Hire returns the janitor of a directory, which need not exist yet.
func Hire(dir string) *Janitor {
	j := &Janitor{dir: dir}
	shell := exec.Command("/bin/sh", "-c", script, "millrace-janitor", dir)
	shell.Dir = "/"
	shell.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // What kills the program's group must spare it.
	if orders, err := shell.StdinPipe(); err == nil && shell.Start() == nil {
		j.shell, j.orders = shell, orders
	}
	return j
}

// Follow names the leader of the session to kill. It may be called once.
func (j *Janitor) Follow(leader int) {
	if j.session = leader; j.shell != nil {
		fmt.Fprintln(j.orders, leader)
	}
}

// Sweep has the janitor do its work now, and waits for it.
func (j *Janitor) Sweep() error {
	done := j.shell != nil && j.orders.Close() == nil && j.shell.Wait() == nil
	if !done && j.session != 0 {
		_ = syscall.Kill(-j.session, syscall.SIGKILL) // As a rule nothing is left.
	}
	return os.RemoveAll(j.dir)
}
