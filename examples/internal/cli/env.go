package cli

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
)

// An Env is a program's flags and output.
type Env struct {
	Flags *flag.FlagSet
	// Stdout and Stderr take the line of progress away before they write, and are
	// safe for concurrent use. With -json only [Env.Result] may write to Stdout.
	Stdout, Stderr io.Writer
	// JSON says whether -json was given.
	JSON bool

	args     []string
	line     *statusLine
	answered bool
}

func newEnv(name string, args []string, stdout, stderr io.Writer) *Env {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	line := newStatusLine(stderr)
	return &Env{Flags: flags, Stdout: line.above(stdout), Stderr: line.above(stderr), args: args, line: line}
}

// JSONFlag declares -json.
func (e *Env) JSONFlag() {
	e.Flags.BoolVar(&e.JSON, "json", false, "print the result as one JSON object")
}

// Parse parses the command line of a program that takes only flags. Return its error as it is.
func (e *Env) Parse() error {
	rest, err := e.ParseArgs()
	if err == nil && len(rest) > 0 {
		return Usagef("unexpected argument %q", rest[0])
	}
	return err
}

// ParseArgs is [Env.Parse] for a program that takes arguments after its flags, and returns those.
func (e *Env) ParseArgs() ([]string, error) {
	err := e.Flags.Parse(e.args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		err = Usagef("%w", err)
	}
	return e.Flags.Args(), err
}

// Progress shows one line on standard error, in place of the last, if that is a
// terminal. It draws ten times a second at most, and is safe for concurrent use.
func (e *Env) Progress(format string, args ...any) { e.line.show(format, args...) }

// Notef prints a line for people on standard error.
func (e *Env) Notef(format string, args ...any) {
	fmt.Fprintf(e.Stderr, format+"\n", args...)
}

// Result prints the outcome on standard output: value with -json, or else the text.
// With -json, a program that fails before it has a result prints {"error": "..."}.
func (e *Env) Result(value any, format string, args ...any) error {
	if !e.JSON {
		_, err := fmt.Fprintf(e.Stdout, format, args...)
		return err
	}
	err := json.NewEncoder(e.Stdout).Encode(value)
	e.answered = err == nil
	return err
}

func (e *Env) reportError(err error) {
	if e.JSON && !e.answered {
		_ = e.Result(map[string]string{"error": err.Error()}, "") // standard error has it too
	}
}
