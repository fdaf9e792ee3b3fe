package cluster

import (
	"context"
	"errors"
	"sync"
)

// inbox gathers what a backend's Watch yields, so that the driver takes it in batches and never holds the engine up.
type inbox struct {
	filled chan struct{}
	close  func()

	mu       sync.Mutex
	statuses []Status
	err      error
}

func listen(ctx context.Context, backend Backend, job JobRef) *inbox {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	in := &inbox{filled: make(chan struct{}, 1), close: func() { cancel(); <-done }}
	go func() {
		defer close(done)
		for s, err := range backend.Watch(ctx, job) {
			if err != nil {
				in.put(err)
				return
			}
			in.put(nil, s)
		}
		in.put(errors.New("the backend stopped watching the job"))
	}()
	return in
}

func (in *inbox) put(err error, statuses ...Status) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.statuses, in.err = append(in.statuses, statuses...), err
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

func (in *inbox) take() ([]Status, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	statuses := in.statuses
	in.statuses = nil
	return statuses, in.err
}
