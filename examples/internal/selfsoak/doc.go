// Package selfsoak holds the test that soaks the library with itself. It is under
// examples because the five packages do not import each other.
//
//	go test ./examples/internal/selfsoak -v -timeout 0 -soak 30m
package selfsoak
