// Package panics turns a panic in a caller's function into an error that
// carries its stack.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Error is a recovered panic.
type Error struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine, as it panicked
}

func (e *Error) Error() string {
	return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack)
}

// Unwrap returns the panic's value if that is an error.
func (e *Error) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Recover stores a panic in *err as an [*Error], and otherwise leaves *err
// alone. It must be deferred directly:
//
//	defer panics.Recover(&err)
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &Error{Value: value, Stack: debug.Stack()}
	}
}

// Call returns the error of f, or an [*Error] if f panics.
func Call(f func() error) (err error) {
	defer Recover(&err)
	return f()
}
