package remote_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net"
	"sync"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
)

func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	address, secret := listener.Addr().String(), []byte(rand.Text())
	numbers := ingesttest.Memory([]int{1, 2, 3, 4, 5}, []int{6, 7, 8, 9, 10})
	var loaders []*ingest.Loader[[]int]
	for rank := range 2 {
		loader, err := ingest.NewLoader(numbers, ingest.Slices[int](), ingest.Options{BatchSize: 3, Rank: rank, Ranks: 2})
		if err != nil {
			log.Fatal(err)
		}
		loaders = append(loaders, loader)
	}

	var server sync.WaitGroup
	defer server.Wait()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	server.Go(func() {
		// On the CPU node, with a loader for each rank that it serves:
		err := remote.Serve(ctx, listener, secret, loaders, remote.ServeOptions{})
		if err != nil {
			log.Print(err)
		}
	})

	train := func(rank, epoch int) error {
		// On the GPU node:
		loader, err := remote.Dial[[]int](ctx, address, secret, remote.Options{Rank: rank})
		if err != nil {
			return err
		}
		for batch, err := range loader.Epoch(ctx, epoch) {
			if err != nil {
				return err
			}
			fmt.Println(batch.Data)
			batch.Release()
		}
		return nil
	}
	if err := train(1, 0); err != nil {
		log.Print(err)
	}
	// Output:
	// [6 7 8]
	// [9 10]
}
