package proctree_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/millrace/millrace/internal/proctree"
)

func pids(t *testing.T, tree *proctree.Tree) []int {
	t.Helper()
	processes, err := tree.Processes()
	if err != nil {
		t.Fatal(err)
	}
	var pids []int
	for _, p := range processes {
		pids = append(pids, p.PID)
	}
	return pids
}

func TestTreeKeepsAGrandchildWhoseParentEnded(t *testing.T) {
	hold, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer hold.Close()
	defer release.Close()
	own := proctree.New(os.Getpid())
	pids(t, own)

	shell := exec.Command("sh", "-c", "cat <&3 >/dev/null & echo $!; wait")
	shell.ExtraFiles = []*os.File{hold}
	out, err := shell.StdoutPipe()
	if err = errors.Join(err, shell.Start()); err != nil {
		t.Fatal(err)
	}
	var grandchild int
	if _, err := fmt.Fscan(out, &grandchild); err != nil {
		t.Fatal(err)
	}
	if got := pids(t, own); !slices.Contains(got, grandchild) {
		t.Errorf("our own tree %v lacks %d, which started after the first look", got, grandchild)
	}
	tree := proctree.New(shell.Process.Pid)
	if got := pids(t, tree); len(got) != 2 || !slices.Contains(got, grandchild) {
		t.Errorf("the tree is %v; want %d and %d", got, shell.Process.Pid, grandchild)
	}
	_ = shell.Process.Kill()
	_ = shell.Wait()
	if got := pids(t, tree); !slices.Equal(got, []int{grandchild}) {
		t.Errorf("after the shell ended the tree is %v; want only %d", got, grandchild)
	}
	if _, err := proctree.New(shell.Process.Pid).Processes(); !errors.Is(err, proctree.ErrGone) {
		t.Errorf("the tree of an ended process gives %v; want ErrGone", err)
	}
}

func TestMemoryCountsTouchedPages(t *testing.T) {
	const size = 32 << 20
	held := slices.Repeat([]byte{1}, size)
	got, err := proctree.New(os.Getpid()).Memory()
	if err != nil || got < size || got > 16*size || held[size-1] != 1 {
		t.Errorf("Memory() = %d, %v with %d bytes held", got, err, size)
	}
}

func TestTreeFindsAnOrphanThatItNeverSawByItsGroup(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("process groups are read only on Linux")
	}
	hold, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer hold.Close()
	defer release.Close()
	shell := exec.Command("sh", "-c", "echo $(cat <&3 >/dev/null & echo $!); read x <&3")
	shell.ExtraFiles, shell.SysProcAttr = []*os.File{hold}, &syscall.SysProcAttr{Setpgid: true}
	out, err := shell.StdoutPipe()
	if err = errors.Join(err, shell.Start()); err != nil {
		t.Fatal(err)
	}
	var orphan int
	if _, err := fmt.Fscan(out, &orphan); err != nil {
		t.Fatal(err)
	}
	if got := pids(t, proctree.New(shell.Process.Pid)); !slices.Contains(got, orphan) {
		t.Errorf("the tree %v lacks %d", got, orphan)
	}
	_ = shell.Process.Kill()
	_ = shell.Wait()
}
