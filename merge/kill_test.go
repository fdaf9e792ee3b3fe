package merge_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/merge"
)

const (
	victimDir   = "MILLRACE_MERGE_VICTIM_DIR"
	victimLimit = "MILLRACE_MERGE_VICTIM_LIMIT"
	victimItems = 2100
)

type tally struct {
	Sum  float64
	Tree string
}

// victim is a child process. It merges, with spills and constant checkpoints, and
// says so when it reaches its limit. It then crawls on, so that the kill finds it at work.
func victim(dir string) int {
	limit, _ := strconv.Atoi(os.Getenv(victimLimit))
	announce := sync.OnceFunc(func() { fmt.Println("kill me") })
	total, err := merge.MapReduce(context.Background(), merge.Range(0, victimItems), func(_ context.Context, i int) (tally, error) {
		if i >= limit {
			announce()
			time.Sleep(time.Duration(i-limit) * time.Duration(i-limit) * 10 * time.Microsecond)
		}
		return tally{1 / float64(i+1), strconv.Itoa(i)}, nil
	}, func(a, b tally) (tally, error) {
		tree, _ := bracket(a.Tree, b.Tree)
		return tally{a.Sum + b.Sum, tree}, nil
	}, merge.Options{
		Workers: 1 + limit%3, Budget: 8 << 10, SpillDir: dir,
		Checkpoint: filepath.Join(dir, "ckpt"), CheckpointEvery: 200 * time.Microsecond,
		ProgressEvery: time.Hour, Progress: func(p merge.Progress) { fmt.Fprintln(os.Stderr, p.Bytes) },
	})
	if err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Printf("%x %s\n", total.Sum, total.Tree)
	return 0
}

func TestMergeKilledTwentyTimesGivesTheSameBytes(t *testing.T) {
	child := func(dir string, limit int) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), victimDir+"="+dir, victimLimit+"="+strconv.Itoa(limit))
		return cmd
	}
	finish := func(dir string) (result []byte, merged int) {
		var report bytes.Buffer
		cmd := child(dir, victimItems)
		cmd.Stderr = &report
		result, err := cmd.Output()
		if _, scanErr := fmt.Fscan(&report, &merged); err != nil || scanErr != nil {
			t.Fatalf("%s: %v, %v", result, err, scanErr)
		}
		return result, merged
	}
	want, all := finish(t.TempDir())

	dir, rng := t.TempDir(), rand.New(rand.NewPCG(6, 6))
	for kill := range 20 {
		cmd := child(dir, 95*(kill+1))
		out, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		line, _ := bufio.NewReader(out).ReadString('\n')
		time.Sleep(time.Duration(rng.IntN(3000)) * time.Microsecond) // to land anywhere, a save included
		_ = cmd.Process.Kill()
		if err := cmd.Wait(); line != "kill me\n" || err == nil {
			t.Fatalf("kill %d: child said %.80q: %v", kill, line, err)
		}
	}
	got, last := finish(dir)
	if !bytes.Equal(got, want) || last > all/2 {
		t.Errorf("the last run merged %d of %d bytes\ngot  %.80s\nwant %.80s", last, all, got, want)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
