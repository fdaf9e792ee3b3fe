package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// lastMoment is how long a program may still tidy up after a second Ctrl-C.
const lastMoment = time.Second

// Main runs p on the process's arguments, and exits. The first Ctrl-C or SIGTERM cancels
// the context. A second cancels [Env.Hurry], and ends the process within a second.
func Main(p Program) {
	// Ctrl-C also ends a tee that reads the output, and writing to it must not kill the program in mid-work.
	// An ignored signal would do too, but children would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, interrupt := context.WithCancel(context.Background())
	if !p.Resumable && !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	env := newEnv(p.Name, os.Args[1:], os.Stdout, os.Stderr)
	var hurry context.CancelFunc
	env.Hurry, hurry = context.WithCancel(context.Background())
	go func() {
		<-signals
		interrupt()
		<-signals
		hurry()
		time.Sleep(lastMoment)
		os.Exit(Interrupted)
	}()
	os.Exit(p.exec(ctx, env))
}
