package slurm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster/slurm"
)

// A fake is a folder of stand-ins for Slurm's commands, which print what the real ones once did.
type fake struct {
	tb  testing.TB
	dir string
}

func newFake(tb testing.TB) fake {
	tb.Helper()
	f := fake{tb, tb.TempDir()}
	if err := os.WriteFile(filepath.Join(f.dir, "stand-in"), []byte(read(tb, "testdata", "stand-in.sh")), 0o700); err != nil {
		tb.Fatal(err)
	}
	for _, name := range []string{"sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"} {
		if err := os.Symlink("stand-in", filepath.Join(f.dir, name)); err != nil {
			tb.Fatal(err)
		}
	}
	f.set("sinfo.out", read(tb, "testdata", "sinfo.txt"))
	f.set("scontrol.out", read(tb, "testdata", "config.txt"))
	f.set("squeue.out", read(tb, "testdata", "squeue.txt"))
	tb.Setenv("FAKE", f.dir)
	tb.Setenv("SBATCH_PARTITION", "")
	tb.Setenv("PATH", f.dir+":"+os.Getenv("PATH"))
	return f
}

func (fake) backend(opts slurm.Options) *slurm.Backend {
	opts.PollEvery = 50 * time.Millisecond
	return slurm.New(opts)
}

// set replaces a file whole, for a command may be reading it.
func (f fake) set(name, text string) {
	f.tb.Helper()
	write(f.tb, text, f.dir, "draft")
	if err := os.Rename(filepath.Join(f.dir, "draft"), filepath.Join(f.dir, name)); err != nil {
		f.tb.Fatal(err)
	}
}

// calls returns the arguments of each call of a command.
func (f fake) calls(name string) []string {
	f.tb.Helper()
	return strings.FieldsFunc(read(f.tb, f.dir, name+".calls"), func(r rune) bool { return r == '\n' })
}

func write(tb testing.TB, text string, path ...string) {
	tb.Helper()
	if err := os.WriteFile(filepath.Join(path...), []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), "slurm: ") || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}
