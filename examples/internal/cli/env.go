package cli

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"syscall"
)

// An Env is a program's flags and output.
type Env struct {
	Flags *flag.FlagSet
	// Stdout and Stderr take the line of progress away before they write, and are
	// safe for concurrent use. With -json only [Env.Result] may write to Stdout.
	Stdout, Stderr io.Writer
	// JSON says whether -json was given.
	JSON bool
	// Hurry ends on a second Ctrl-C, when what the program started must be killed at once.
	Hurry context.Context

	args     []string
	line     *statusLine
	answered bool
}

func newEnv(name string, args []string, stdout, stderr io.Writer) *Env {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	line := newStatusLine(stderr)
	return &Env{Flags: flags, Stdout: line.above(stdout), Stderr: line.above(stderr), Hurry: context.Background(), args: args, line: line}
}

// JSONFlag declares -json.
func (e *Env) JSONFlag() {
	e.Flags.BoolVar(&e.JSON, "json", false, "print the result as one JSON object")
}

// Parse parses the command line of a program that takes only flags. Return its error as it is.
func (e *Env) Parse() error {
	rest, err := e.ParseArgs()
	if err == nil && len(rest) > 0 {
		return e.refuse(fmt.Errorf("unexpected argument %q", rest[0]))
	}
	return err
}

// ParseArgs is [Env.Parse] for a program that takes arguments after its flags, and returns those.
func (e *Env) ParseArgs() ([]string, error) { return e.parse(e.args) }

// Files follows [Env.ParseArgs] if the arguments are files and not a command. It
// parses the flags that stand among them, up to a "--", and returns the files.
func (e *Env) Files() (files []string, err error) {
	rest := e.Flags.Args()
	for err == nil && len(rest) > 0 {
		if parsed := len(e.args) - len(rest); parsed > 0 && e.args[parsed-1] == "--" {
			return append(files, rest...), nil
		}
		files = append(files, rest[0])
		rest, err = e.parse(rest[1:])
	}
	return files, err
}

func (e *Env) parse(args []string) ([]string, error) {
	err := e.Flags.Parse(args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		err = e.refuse(err)
	}
	return e.Flags.Args(), err
}

// refuse gives up on the command line, whose -json may not have been reached.
func (e *Env) refuse(err error) error {
	if e.Flags.Lookup("json") != nil && (slices.Contains(e.args, "-json") || slices.Contains(e.args, "--json")) {
		e.JSON = true
	}
	return Usagef("%w", err)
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
		return OutputError(err)
	}
	err := json.NewEncoder(e.Stdout).Encode(value)
	e.answered = err == nil
	return OutputError(err)
}

// OutputError returns what an error in writing standard output means for the
// program: nothing, if the reader has only had enough, as head does.
func OutputError(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return BadInput(err)
}

func (e *Env) reportError(err error) {
	if e.JSON && !e.answered {
		_ = e.Result(map[string]string{"error": err.Error()}, "") // standard error has it too
	}
}
