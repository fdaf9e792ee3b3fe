package offsite_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/offsite"
	"github.com/millrace/millrace/cluster/placement"
)

func TestTheLaunchMayOverrideGosLimitsButNotItsRole(t *testing.T) {
	l := cluster.Launch{Env: []string{"GOMAXPROCS=9", "MILLRACE_ROLE=other"}}
	got := offsite.Env(l, placement.Role{Name: "a", Resources: placement.Resources{CPU: 1.5, Memory: 1000}})
	if want := []string{"GOMAXPROCS=2", "GOMEMLIMIT=900", "GOMAXPROCS=9", "MILLRACE_ROLE=other", "MILLRACE_ROLE=a"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachBuildIsCopiedOnceAndOutlivesItsSource(t *testing.T) {
	var programs offsite.Programs
	source, first := filepath.Join(t.TempDir(), "program"), t.TempDir()
	stage := func(dir, build string) (string, os.FileInfo) {
		t.Helper()
		if err := os.WriteFile(source, []byte(build), 0o700); err != nil {
			t.Fatal(err)
		}
		command, err := programs.Stage(cluster.Launch{Job: cluster.JobRef{Dir: dir}, Command: []string{source, "-v"}}, "engine")
		if err != nil || len(command) != 2 || command[1] != "-v" {
			t.Fatal(command, err)
		}
		info, err := os.Stat(command[0])
		if data, _ := os.ReadFile(command[0]); err != nil || string(data) != build || info.Mode().Perm() != 0o700 {
			t.Fatalf("the copy holds %q, want %q: %v, %v", data, build, info, err)
		}
		return command[0], info
	}
	old, oldInfo := stage(first, "one")
	if _, info := stage(t.TempDir(), "one"); !os.SameFile(info, oldInfo) {
		t.Error("a second job got a copy of its own")
	}
	stage(first, "another")
	if data, err := os.ReadFile(old); string(data) != "one" {
		t.Errorf("a new build left the old one as %q: %v", data, err)
	}
	if err := os.RemoveAll(first); err != nil {
		t.Fatal(err)
	}
	stage(t.TempDir(), "another")
}
