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
	t   *testing.T
	dir string
}

func newFake(t *testing.T) fake {
	t.Helper()
	f := fake{t, t.TempDir()}
	if err := os.WriteFile(filepath.Join(f.dir, "stand-in"), []byte(read(t, "testdata", "stand-in.sh")), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"} {
		if err := os.Symlink("stand-in", filepath.Join(f.dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	f.set("sinfo.out", read(t, "testdata", "sinfo.txt"))
	f.set("scontrol.out", read(t, "testdata", "config.txt"))
	f.set("squeue.out", read(t, "testdata", "squeue.txt"))
	t.Setenv("FAKE", f.dir)
	t.Setenv("SBATCH_PARTITION", "")
	t.Setenv("PATH", f.dir+":"+os.Getenv("PATH"))
	return f
}

func (fake) backend(opts slurm.Options) *slurm.Backend {
	opts.Poll = 50 * time.Millisecond
	return slurm.New(opts)
}

// set replaces a file whole, for a command may be reading it.
func (f fake) set(name, text string) {
	f.t.Helper()
	write(f.t, text, f.dir, "draft")
	if err := os.Rename(filepath.Join(f.dir, "draft"), filepath.Join(f.dir, name)); err != nil {
		f.t.Fatal(err)
	}
}

// calls returns the arguments of each call of a command.
func (f fake) calls(name string) []string {
	f.t.Helper()
	return strings.FieldsFunc(read(f.t, f.dir, name+".calls"), func(r rune) bool { return r == '\n' })
}

func write(t *testing.T, text string, path ...string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(path...), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), "slurm: ") || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}
