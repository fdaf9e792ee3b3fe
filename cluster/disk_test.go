package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/cluster/placement"
)

// These tests run real processes on real directories.

func machine() *local.Backend {
	return local.New(local.Options{Nodes: []placement.Node{{Name: "box", Resources: cluster.Resources{CPU: 4}}}})
}

type oddity struct {
	Floats []float64
	Large  uint64
	Huge   *big.Int
	Zero   *int
	Empty  []byte
	Text   string
	At     time.Time
}

var oddities = cluster.NewTask("oddities", func(_ context.Context, o oddity) (oddity, error) { return o, nil })

var troubled = cluster.NewTask("troubled", func(ctx context.Context, trouble string) (int, error) {
	w := cluster.Self(ctx)
	switch trouble {
	case "crash":
		go panic("planted")
		select {}
	case "exit":
		os.Exit(0)
	case "fail":
		return 0, cluster.Permanent(errors.New("planted"))
	case "resume":
		dir, err := w.Dir()
		if err != nil {
			return 0, err
		}
		if os.Mkdir(filepath.Join(dir, "seen"), 0o700) == nil {
			os.Exit(1)
		}
	}
	return w.Input * w.Input, nil
})

func TestValuesSurviveTheTrip(t *testing.T) {
	in := oddity{
		Floats: []float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1)}, Large: math.MaxUint64, Huge: new(big.Int).Lsh(big.NewInt(-3), 200),
		Zero: new(int), Empty: []byte{}, Text: "\xff\x00", At: time.Date(2030, 1, 2, 3, 4, 5, 6, time.FixedZone("", 5400)),
	}
	got, err := collect(submit(t, machine(), oddities, []oddity{in, {}}, cluster.Options{}).Results(t.Context()))
	must(t, err)
	show := func(o oddity) string {
		return fmt.Sprintf("%#v %v %v %v %#v %q %v", o.Floats, o.Large, o.Huge, o.Zero == nil, o.Empty, o.Text, o.At.Format(time.RFC3339Nano))
	}
	if show(got[0]) != show(in) || show(got[1]) != show(oddity{}) {
		t.Errorf("got %s and %s, want %s", show(got[0]), show(got[1]), show(in))
	}
}

func TestAnInputThatEndsItsProcessIsNamed(t *testing.T) {
	opts := cluster.Options{Workers: 1, ChunkSize: 9, OnError: cluster.Keep, Retry: cluster.Retry{Failures: 1, Backoff: time.Millisecond}}
	var got []string
	for v, err := range submit(t, machine(), troubled, []string{"", "crash", "", "exit", "resume", ""}, opts).Results(t.Context()) {
		got = append(got, fmt.Sprint(v, err))
	}
	want := []string{
		`^0 <nil>$`, `input 1: failed \(attempt 2\): .*exit status 2.* on box: "panic: planted" \(see .*\.log\)$`,
		`^4 <nil>$`, `input 3: failed \(attempt 2\): .*\(done\)`, `^16 <nil>$`, `^25 <nil>$`,
	}
	if !slices.EqualFunc(got, want, func(text, pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }) {
		t.Errorf("got %q", got)
	}
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	if must(t, err); len(names) == 0 {
		t.Fatalf("%s has no %s", dir, pattern)
	}
	return names
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func flipLast(data []byte) []byte {
	data[len(data)-1] ^= 1
	return data
}

func TestDamagedResultsAreRunAgain(t *testing.T) {
	for name, damage := range map[string]func(*testing.T, string){
		"value": func(t *testing.T, path string) { t.Helper(); edit(t, path, flipLast) },
		"header": func(t *testing.T, path string) {
			t.Helper()
			edit(t, path, func(b []byte) []byte { b[24] ^= 1; return b })
		},
		"cut": func(t *testing.T, path string) {
			t.Helper()
			edit(t, path, func(b []byte) []byte { return b[:len(b)-3] })
		},
		"zeros": func(t *testing.T, path string) {
			t.Helper()
			edit(t, path, func(b []byte) []byte { clear(b); return b })
		},
		"deleted": func(t *testing.T, path string) { t.Helper(); must(t, os.Remove(path)) },
	} {
		for _, sameDriver := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " sameDriver=", sameDriver), func(t *testing.T) {
				t.Parallel()
				opts := cluster.Options{Dir: t.TempDir(), Workers: 2, ChunkSize: 10}
				job := submit(t, machine(), square, upTo(100), opts)
				must(t, job.Wait(t.Context()))
				for _, path := range glob(t, opts.Dir, "workers/*/1") {
					damage(t, path)
				}
				if !sameDriver {
					must(t, job.Close())
					job = submit(t, machine(), square, upTo(100), opts)
				}
				checkSquares(t, job)
				onlooker, err := cluster.OpenJob[int](nil, opts.Dir)
				must(t, err)
				if name == "header" && sameDriver { // The driver had read it, and the values are sound.
					must(t, job.Close())
					checkSquares(t, submit(t, machine(), square, upTo(100), opts))
				}
				checkSquares(t, onlooker)
			})
		}
	}
}

func TestAnOnlookerReportsDamage(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/job-v1")))
	segments := glob(t, dir, "workers/0/[0-9]")
	edit(t, segments[len(segments)-1], flipLast)
	job, err := cluster.OpenJob[int](nil, dir)
	must(t, err)
	_, err = collect(job.From(t.Context(), 2))
	wantError(t, err, nil, "the result of input 2", "damaged", "submit the job again")
}

func TestAJobResumesWhateverElseWasLost(t *testing.T) {
	for _, lost := range []string{"inputs", "claims", "claims/1", "workers/0", "status.json", "endings", "logs"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			opts := cluster.Options{Dir: t.TempDir(), Workers: 1, ChunkSize: 10}
			job := submit(t, machine(), square, upTo(40), opts)
			must(t, errors.Join(job.Wait(t.Context()), job.Close()))
			edit(t, glob(t, opts.Dir, "workers/0/1")[0], flipLast)
			must(t, os.RemoveAll(glob(t, opts.Dir, lost)[0]))
			checkSquares(t, submit(t, machine(), square, upTo(40), opts))
		})
	}
}

func TestAGroupWithADamagedResultRunsAgain(t *testing.T) {
	opts, roles := cluster.Options{Dir: t.TempDir()}, []cluster.Role{{Name: "member", Count: 2, Run: square.With(7)}}
	g := submitGroup(t, machine(), roles, opts)
	must(t, errors.Join(g.Wait(t.Context()), g.Close()))
	edit(t, glob(t, opts.Dir, "rounds/1/result-1")[0], flipLast)
	_, err := cluster.Members[int](g, "member")
	wantError(t, err, nil, "member 1", "damaged")
	for range 2 {
		g = submitGroup(t, machine(), roles, opts)
		if got := members[int](t, g, "member"); !slices.Equal(got, []int{49, 49}) || len(g.Processes()) != 4 {
			t.Errorf("got %v from %d processes", got, len(g.Processes()))
		}
		must(t, g.Close())
	}
}

func TestJobFilesArePrivateAndRemoveDeletesThem(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "dossier é $x")
	job := submit(t, machine(), troubled, []string{"resume", ""}, cluster.Options{Dir: dir, Deadline: time.Now().Add(time.Hour)})
	checkSquares(t, job)
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		if err == nil && info.Mode()&fs.ModeSymlink == 0 && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
	must(t, job.Remove(t.Context()))
	_, err := os.Stat(dir)
	wantError(t, err, fs.ErrNotExist)
}

func TestADirectoryOfOtherFilesIsLeftAlone(t *testing.T) {
	for _, name := range []string{"thesis.tex", ".git", "inputs"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		_, err := cluster.Submit(t.Context(), machine(), square, upTo(1), cluster.Options{Dir: dir})
		if wantError(t, err, cluster.ErrOtherJob, name); len(glob(t, dir, "*")) != 1 {
			t.Errorf("%q were written", glob(t, dir, "*"))
		}
	}
}

var update = flag.Bool("update", false, "write the fixtures of a new format version")

var (
	fixtureInputs = []string{"", "fail", ""}
	fixtureRoles  = []cluster.Role{
		{Name: "loader", Count: 1, Server: true, Run: serve.With(7000)},
		{Name: "trainer", Count: 1, Run: train.With("resnet")},
	}
)

func TestVersion1DirectoriesOpenAndResume(t *testing.T) {
	if *update {
		job := submit(t, machine(), troubled, fixtureInputs, cluster.Options{Dir: "testdata/job-v1", Workers: 1, OnError: cluster.Keep})
		must(t, errors.Join(job.Wait(t.Context()), submitGroup(t, machine(), fixtureRoles, cluster.Options{Dir: "testdata/group-v1"}).Wait(t.Context())))
		t.Skip("written")
	}
	g, err := cluster.OpenGroup(nil, "testdata/group-v1")
	must(t, err)
	peers, err := g.Ready(t.Context())
	if got := members[string](t, g, "trainer"); err != nil || got[0] != "resnet from "+peers[0].Address || len(g.Processes()) != 2 {
		t.Errorf("got %q from %v, error %v", got, peers, err)
	}

	opts := cluster.Options{Dir: t.TempDir()}
	must(t, os.CopyFS(opts.Dir, os.DirFS("testdata/job-v1")))
	_, err = cluster.Submit(t.Context(), machine(), troubled, fixtureInputs, opts)
	wantError(t, err, cluster.ErrOtherJob, "another build", "AllowNewBinary")
	opts.AllowNewBinary = true
	segments := glob(t, opts.Dir, "workers/0/[0-9]")
	edit(t, segments[len(segments)-1], flipLast)
	job := submit(t, machine(), troubled, fixtureInputs, opts)
	if got, err := collect(job.From(t.Context(), 2)); err != nil || !slices.Equal(got, []int{4}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	for _, name := range []string{"job.json", "launches/1.json", "endings/1.json"} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/job-v1")))
		edit(t, filepath.Join(dir, name), func([]byte) []byte { return []byte(`{"version":2,"record":[]}`) })
		_, err := cluster.Open(nil, dir)
		wantError(t, err, nil, name, "newer version")
	}
}
