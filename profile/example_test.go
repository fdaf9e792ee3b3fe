package profile_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

func Example() {
	ctx, dir := context.Background(), profiletest.NewDir() // or profile.Path("/shared/profiles")
	runQuery := func(context.Context) error { return nil }

	// In each worker:
	const worker = 0
	agent, err := profile.Start(ctx, dir, worker, profile.CPU(), profile.Heap())
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()

	// In the driver:
	session, err := profile.Open(ctx, dir, profile.Options{Workers: 1})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer session.Close()
	capture, err := session.Capture(ctx, "q17", runQuery)

	fmt.Println(capture.Dir(), capture.Files[0].Name(), capture.Merged, err)
	// Output: /q17 worker-0.cpu.pprof [cpu.pprof heap.pprof] <nil>
}

func ExampleRecord() {
	ctx, dir := context.Background(), profiletest.NewDir()
	recorder := new(profiletest.Recorder) // or profile.CPU()
	work := func(context.Context) error {
		recorder.Spend("main.scan", 3*time.Second)
		recorder.Spend("main.join", 5*time.Second)
		return nil
	}

	capture, err := profile.Record(ctx, dir, "load", work, recorder)
	if err != nil {
		log.Fatal(err)
	}
	summary, err := capture.Summary("cpu.pprof")
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range summary.Top(10) {
		fmt.Println(summary.Format(f.Flat), f.Name)
	}
	// Output:
	// 5s main.join
	// 3s main.scan
}
