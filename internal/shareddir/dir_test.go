package shareddir_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

func onBoth(t *testing.T, test func(*testing.T, *shareddir.Dir)) {
	t.Helper()
	for name, parent := range map[string]*shareddir.Dir{"disk": shareddir.Disk(t.TempDir()), "memory": shareddir.Memory()} {
		t.Run(name, func(t *testing.T) {
			d := parent.Sub("a job/é").Rooted()
			check(t, d.Make("."))
			test(t, d)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFirstCommitAndFirstClaimWin(t *testing.T) {
	onBoth(t, func(t *testing.T, d *shareddir.Dir) {
		t.Helper()
		errs, owners := make([]error, 8), make([]string, 8)
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() {
				errs[i] = d.Commit("x/y/file", []byte{byte(i)})
				owners[i], _ = d.Claim("claims/0", fmt.Sprint(i))
			})
		}
		wg.Wait()
		data, err := d.Read("x/y/file")
		check(t, err)
		owner, err := d.Owner("claims/0")
		check(t, err)
		for i, err := range errs {
			if won := i == int(data[0]); won != (err == nil) || !won && !errors.Is(err, fs.ErrExist) {
				t.Errorf("commit %d returned %v, and the file holds %d", i, err, data[0])
			}
			if owners[i] != owner {
				t.Errorf("claimant %d was told %q, but the owner is %q", i, owners[i], owner)
			}
		}
		if names, _ := d.List("x/y"); !slices.Equal(names, []string{"file"}) {
			t.Errorf("listed %q", names)
		}
	})
}

func TestReplaceAndWriteInPlace(t *testing.T) {
	onBoth(t, func(t *testing.T, d *shareddir.Dir) {
		t.Helper()
		check(t, d.Replace("f", []byte("old")))
		check(t, d.Unsynced().Replace("f", []byte("new")))
		w, err := d.Create("logs/g")
		check(t, err)
		fmt.Fprint(w, "hello")
		_, err = w.WriteAt([]byte("j"), 0)
		check(t, errors.Join(err, w.Close()))
		for name, want := range map[string]string{"f": "new", "logs/g": "jello"} {
			if got, err := d.Read(name); string(got) != want {
				t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
			}
		}
	})
}

func TestLateWriterDoesNotBringBackTheRoot(t *testing.T) {
	onBoth(t, func(t *testing.T, d *shareddir.Dir) {
		t.Helper()
		check(t, d.Commit("a/b", nil))
		check(t, d.Remove("."))
		if err := d.Sub("a").Commit("c", nil); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("commit returned %v", err)
		}
		if _, err := d.Read("a/b"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("read returned %v", err)
		}
		if there, err := d.Exists("."); there || err != nil {
			t.Errorf("the root exists: %v, %v", there, err)
		}
	})
}

func TestLockHasOneHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, d *shareddir.Dir) {
		t.Helper()
		for range 2 {
			held, err := d.Lock("lock")
			check(t, err)
			if _, err := d.Lock("lock"); !errors.Is(err, shareddir.ErrLocked) {
				t.Fatalf("second lock returned %v", err)
			}
			check(t, held.Close())
		}
	})
}

func TestFaultFailsWritesOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, d *shareddir.Dir) {
		t.Helper()
		var fault error
		d = d.WithFault(func(string) error { return fault })
		w, err := d.Create("log")
		check(t, err)
		defer w.Close()
		fault = syscall.ENOSPC
		_, writeErr := w.Write([]byte("x"))
		for _, err := range []error{writeErr, d.Sub("s").Commit("f", nil)} {
			if !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("got %v, want a full disk", err)
			}
		}
		_, err = d.Read("log")
		check(t, err)
		check(t, d.Remove("log")) // That needs no room.
		if fault = syscall.EIO; !errors.Is(d.Remove("s"), syscall.EIO) {
			t.Error("a process that was cut off could remove a file")
		}
	})
}

func TestAwaitInMemoryLooksOnlyAfterAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, looks := shareddir.Memory(), 0
		check(t, d.Make("job/beats"))
		go func() {
			for heart := d.Heart("job/beats/0"); time.Now().Hour() < 5; time.Sleep(time.Minute) {
				_ = heart.Beat()
				_ = d.Replace("other/file", nil)
			}
			_ = d.Commit("job/beats/last", nil)
		}()
		check(t, d.Sub("job").Await(t.Context(), time.Second, func() (bool, error) {
			looks++
			return d.Exists("job/beats/last")
		}))
		if looks != 2 || time.Now().Hour() != 5 {
			t.Errorf("it looked %d times, until %v", looks, time.Now())
		}
	})
}

func TestFilesArePrivate(t *testing.T) {
	d := shareddir.Disk(t.TempDir())
	check(t, d.Commit("sub/file", nil))
	for _, name := range []string{"sub", "sub/file"} {
		info, err := os.Stat(d.Path(name))
		check(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestPulseMeasuresSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := shareddir.Memory()
		heart, pulse := d.Heart("beat"), d.Pulse("beat")
		for i, want := range []time.Duration{time.Minute, 0, time.Minute, 0} {
			time.Sleep(time.Minute)
			if want == 0 {
				check(t, heart.Beat())
			}
			if got, err := pulse.Silence(); got != want || err != nil {
				t.Errorf("look %d: silent for %v (%v), want %v", i, got, err, want)
			}
		}
	})
}

func TestPollIsPromptAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		check(t, shareddir.Poll(t.Context(), time.Second, func() (bool, error) { return time.Since(began) >= time.Second, nil }))
		if took := time.Since(began); took > 1250*time.Millisecond {
			t.Errorf("took %v", took)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := shareddir.Poll(ctx, time.Minute, func() (bool, error) { return false, nil }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
