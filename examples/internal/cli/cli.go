// Package cli is what every example does alike: flags, exit statuses, Ctrl-C,
// -json, and a line of progress on a terminal.
//
//	func main() { cli.Main(program) }
//
//	var program = cli.Program{Name: "count", Usage: "[-below N] [-json]", About: "Counts.", Run: run}
//
//	func run(ctx context.Context, env *cli.Env) error {
//		below := env.Flags.Int("below", 100, "count below `N`")
//		env.JSONFlag()
//		if err := env.Parse(); err != nil {
//			return err
//		}
//		env.Progress("%d to go", *below)
//		return env.Result(map[string]int{"count": *below}, "counted %d\n", *below)
//	}
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
)

// The exit statuses.
const (
	Passed      = 0
	Failed      = 1   // a verdict or a task failed: any error that is not marked otherwise
	BadUsage    = 2   // bad usage, unreadable input or unwritable output: see [Usagef] and [BadInput]
	Interrupted = 130 // Ctrl-C or SIGTERM ended the run early
)

// A Program is one example.
type Program struct {
	Name  string
	Usage string // the arguments, without the name
	About string // a paragraph for -h
	// Resumable says that a later run can take up this one's job. A closed terminal then
	// leaves the job as it is; for other programs it counts as Ctrl-C.
	Resumable bool
	// Run declares its flags, calls [Env.Parse], and does the work. Its context ends on Ctrl-C.
	Run func(ctx context.Context, env *Env) error
}

// Exec runs p and returns its exit status. Tests call it in place of [Main].
func (p Program) Exec(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return p.exec(ctx, newEnv(p.Name, args, stdout, stderr))
}

func (p Program) exec(ctx context.Context, env *Env) int {
	stdout, stderr := env.Stdout, env.Stderr
	err := p.Run(ctx, env)
	env.line.close()
	if err == nil {
		return Passed
	}
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(stdout, "Usage: %s %s\n\n%s\n\n", p.Name, p.Usage, p.About)
		env.Flags.SetOutput(stdout)
		env.Flags.PrintDefaults()
		return Passed
	}
	env.reportError(err)
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		fmt.Fprintf(stderr, "%s: interrupted\n", p.Name)
		return Interrupted
	}
	fmt.Fprintf(stderr, "%s: %v\n", p.Name, err)
	bad, ok := errors.AsType[*badError](err)
	if !ok {
		return Failed
	}
	if bad.usage {
		fmt.Fprintf(stderr, "Usage: %s %s\nRun %[1]s -h for the flags.\n", p.Name, p.Usage)
	}
	return BadUsage
}

type badError struct {
	error
	usage bool
}

func (e *badError) Unwrap() error { return e.error }

// Usagef returns an error that prints the usage line and exits with [BadUsage].
func Usagef(format string, args ...any) error {
	return &badError{error: fmt.Errorf(format, args...), usage: true}
}

// BadInput marks err as unreadable input or unwritable output, which exits with [BadUsage]. It returns nil for nil.
func BadInput(err error) error {
	if err == nil {
		return nil
	}
	return &badError{error: err}
}
