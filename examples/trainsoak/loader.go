package main

import (
	"context"
	"errors"
	"net"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/remote"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/soak"
)

var serve = cluster.NewTask("serve", asMember(runLoader))

// runLoader serves every so-manyth trainer until all trainers have finished.
func runLoader(ctx context.Context, m *member) (outcome, error) {
	data, err := dataset.Open(ctx, m.Data)
	if err != nil {
		return outcome{}, err
	}
	defer data.Close()
	var loaders []*ingest.Loader[*vision.Batch]
	for rank := m.Rank; rank < m.Trainers; rank += m.Loaders {
		loader, err := m.newLoader(data, rank)
		if err != nil {
			return outcome{}, err
		}
		loaders = append(loaders, loader)
	}
	secret, err := m.Secret()
	if err != nil {
		return outcome{}, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(m.Host, "0"))
	if err != nil {
		return outcome{}, err
	}
	defer listener.Close()
	if err := m.Ready(listener.Addr().String()); err != nil {
		return outcome{}, err
	}

	// The end of the work finishes the soak. Anything else interrupts it, and the
	// next attempt goes on with its journal.
	soaking, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	m.opts.Iterations = 1
	report, err := soak.Run(soaking, func(serving context.Context, _ int) error {
		serving, finish := context.WithCancel(serving)
		defer finish()
		defer context.AfterFunc(ctx, func() {
			if !errors.Is(context.Cause(ctx), cluster.ErrServerStopped) {
				interrupt()
			}
			finish()
		})()
		return remote.Serve(serving, listener, secret, loaders, remote.ServeOptions{})
	}, m.opts)
	if ctx.Err() != nil { // or else a limit ended it, and the trainers cannot go on
		report, err = judged(report, err)
	}
	return outcome{Report: report}, err
}
