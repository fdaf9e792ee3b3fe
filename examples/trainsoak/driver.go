package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/htmlreport"
)

// progressName is the file in which the first trainer counts its epochs.
const progressName = "epochs"

type driver struct {
	plan
	env   *cli.Env
	group *cluster.Group
	own   soak.Report
	result
}

func groupOptions(dir string) cluster.Options {
	// A soak rides out preemption, but a crash or a lack of memory is what it is there to find.
	retry := cluster.Retry{Failures: cluster.Never, OutOfMemory: cluster.Never}
	return cluster.Options{Dir: dir, Strategy: placement.Spread, Retry: retry}
}

// drive runs the group, and writes the reports however it ends.
func drive(ctx context.Context, env *cli.Env, engine cluster.Backend, p plan, roles []cluster.Role) error {
	_, err := os.Stat(p.work("job"))
	resuming := err == nil
	group, err := cluster.SubmitGroup(ctx, engine, roles, groupOptions(p.work("job")))
	switch {
	case errors.Is(err, cluster.ErrOtherJob):
		return cli.BadInput(fmt.Errorf("%w: give the same flags, or remove %s", err, p.work()))
	case errors.Is(err, cluster.ErrHasDriver), err != nil && resuming:
		return backend.Refusal(err)
	case err != nil:
		return errors.Join(backend.Refusal(err), os.RemoveAll(p.work()))
	}
	d := &driver{plan: p, env: env, group: group}
	failure := d.follow(ctx)
	report, err := d.collect(context.WithoutCancel(ctx), roles)
	if err = errors.Join(err, group.Close()); err != nil {
		return errors.Join(failure, err)
	}
	if len(report.Subjects) > 0 {
		if err := htmlreport.Save(p.Out, report, htmlreport.Options{Title: "trainsoak"}); err != nil {
			return errors.Join(failure, cli.BadInput(err))
		}
		failure = errors.Join(failure, d.print(env, report, p.Out))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(cmp.Or(failure, report.Err()), os.RemoveAll(p.work()))
}

// follow soaks this process and the job directory until the group has finished.
func (d *driver) follow(ctx context.Context) (err error) {
	d.env.Progress("waiting for the processes to start")
	if d.Members, err = d.group.Ready(ctx); err != nil {
		return err
	}
	if !d.Profile {
		return d.soak(ctx)
	}
	session, err := profile.Open(ctx, d.profiles(), profile.Options{Workers: len(d.Members)})
	if err != nil {
		return err
	}
	defer session.Close()
	capture, err := session.Capture(ctx, "soak", d.soak)
	if capture == nil || len(capture.Merged) == 0 {
		return err
	}
	// What the others recorded is worth showing, even if one was lost.
	cpu, summaryErr := capture.Summary("cpu.pprof")
	d.Profiles, d.cpu = capture.Dir(), cpu
	return errors.Join(err, summaryErr)
}

func (d *driver) soak(ctx context.Context) (err error) {
	// Members that finish one after another leave their reports one after another, which is no leak.
	members := float64(len(d.Members))
	limits := map[string]soak.Limits{"dir_bytes": {MinGrowth: members * (1 << 20)}, "dir_files": {MinGrowth: members * 4}}
	d.own, err = judged(soak.Run(ctx, func(ctx context.Context, _ int) error { return d.group.Wait(ctx) }, soak.Options{
		Name: "driver", Iterations: 1, ExcludeChildren: true, Dirs: []string{d.group.Dir()}, JournalDir: d.work("journals"),
		Limits: limits,
		Progress: func(p soak.Progress) {
			epochs, _ := os.ReadFile(d.work(progressName)) // there is none at first
			d.env.Progress("%s of %d epochs, %s", cmp.Or(string(epochs), "0"), d.Epochs, p.Elapsed.Round(time.Second))
		},
	}))
	return err
}

// collect merges the members' reports with the driver's. A group that did not
// finish has no results, and then the journals tell how far each member came.
func (d *driver) collect(ctx context.Context, roles []cluster.Role) (soak.Report, error) {
	if progress, err := d.group.Progress(); err != nil || progress.Outcome != cluster.Complete {
		err := d.group.Cancel(ctx)
		if d.Members == nil {
			return soak.Report{}, err
		}
		report, readErr := soak.ReadJournal(d.work("journals"))
		return report, errors.Join(err, readErr)
	}
	reports := []soak.Report{d.own}
	for _, role := range roles {
		outcomes, err := cluster.Members[outcome](d.group, role.Name)
		if err != nil {
			return soak.Report{}, err
		}
		for _, o := range outcomes {
			reports = append(reports, o.Report)
			if role.Name == trainerRole {
				d.count(o)
			}
		}
	}
	return merge.Reduce(ctx, merge.Slice(reports), func(a, b soak.Report) (soak.Report, error) {
		return soak.Merge(a, b), nil
	}, merge.Options{})
}
