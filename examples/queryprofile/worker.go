package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/profile"
)

var task = cluster.NewTask("queryprofile", work)

// work is one worker. That of rank 0 also directs the captures, and returns their results.
func work(ctx context.Context, p plan) (results []result, err error) {
	self, dir := cluster.Self(ctx), profile.Path(p.Out)
	e, err := startEngine(ctx, p)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	agent, err := profile.Start(ctx, dir, self.Rank, e.recorder)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, agent.Close()) }()
	if err := self.Barrier(ctx); err != nil { // so that a slow launch is not taken for a missing agent
		return nil, err
	}

	if self.Rank == 0 {
		return direct(ctx, dir, e, p.stages())
	}
	for _, s := range p.stages() {
		if err := s.together(ctx, e); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func direct(ctx context.Context, dir profile.Dir, e *engine, stages []stage) (results []result, _ error) {
	session, err := profile.Open(ctx, dir, profile.Options{Workers: cluster.Self(ctx).Ranks})
	if err != nil {
		return nil, err
	}
	defer session.Close()
	for _, s := range stages {
		capture, err := session.Capture(ctx, s.name, func(ctx context.Context) error { return s.together(ctx, e) })
		if err != nil {
			return nil, err
		}
		r, err := summarise(ctx, capture)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

// A stage is the queries of one capture.
type stage struct {
	name    string
	queries []query
}

func (p *plan) stages() (stages []stage) {
	if p.Suite {
		return []stage{{"suite", queries}}
	}
	for _, q := range queries {
		stages = append(stages, stage{q.name, []query{q}})
	}
	return stages
}

// together runs the queries between two barriers. Rank 0 reaches the first only
// once all are being recorded, and leaves the second only once all are done.
func (s stage) together(ctx context.Context, e *engine) error {
	self := cluster.Self(ctx)
	if err := self.Barrier(ctx); err != nil {
		return err
	}
	for _, q := range s.queries {
		if err := e.run(ctx, q); err != nil {
			return fmt.Errorf("query %s: %w", q.name, err)
		}
	}
	return self.Barrier(ctx)
}
