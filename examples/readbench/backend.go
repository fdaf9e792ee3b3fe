package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
)

// here is the value of -backend that measures in this process.
const here = "here"

var task = cluster.NewTask("readbench", func(ctx context.Context, j job) (outcome, error) {
	out, err := j.run(ctx, func(string, ...any) {})
	if err != nil {
		out.Unreadable = err.Error()
	}
	return out, ctx.Err()
})

// runOn runs the job where -backend says.
func (j job) runOn(ctx context.Context, choice *backend.Choice, show progress) (out outcome, err error) {
	if err := choice.CheckFlags(); err != nil {
		return out, err
	}
	if choice.Name == here {
		out, err = j.run(ctx, show)
		return out, cli.BadInput(err)
	}
	b, err := choice.Open()
	if err == nil && !strings.Contains(j.Data.Path, "://") {
		j.Data.Path, err = filepath.Abs(j.Data.Path)
	}
	if err != nil {
		return out, err
	}
	dir := choice.JobDir()
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	submitted, err := cluster.Submit(ctx, b, task, []job{j}, cluster.Options{
		Dir:       dir,
		Resources: cluster.Resources{CPU: float64(j.Workers)},
		Progress:  func(p cluster.Progress) { show("%v", p) },
	})
	if err != nil {
		return out, backend.Refusal(err)
	}
	defer func() { err = errors.Join(err, submitted.Close()) }()
	for out, err = range submitted.Results(ctx) {
		if out.Unreadable != "" {
			return out, cli.BadInput(errors.New(out.Unreadable))
		}
	}
	return out, err
}
