package strided_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/millrace/millrace/ingest/internal/strided"
)

type row struct {
	ID     uint16
	Tokens []int32
	Name   *string
}

func field(rows []row, i int) strided.Slots {
	return strided.Of(rows).Field(strided.FieldOf(reflect.TypeFor[row](), i))
}

func Example() {
	rows := make([]row, 3)
	strided.As[int16](field(rows, 0)).Copy([]int16{7, 8, 9})

	tokens := strided.Make(reflect.TypeFor[int32](), 3)
	strided.As[int32](tokens).Copy([]int32{1, 2, 3})
	strided.Refer(field(rows, 1), tokens).Cut([]int32{0, 2, 3, 3})

	names := strided.Make(reflect.TypeFor[string](), 3)
	strided.As[string](names).Set(1, "b")
	pointers := strided.Refer(field(rows, 2), names)
	pointers.Point()
	pointers.Clear(0)

	fmt.Println(rows[0], cap(rows[0].Tokens), rows[1].Tokens, *rows[1].Name, rows[2].ID, rows[2].Tokens != nil)
	// Output: {7 [1 2] <nil>} 2 [3] b 9 true
}

func TestMisusePanicsBeforeTouchingMemory(t *testing.T) {
	rows, three := make([]row, 2), strided.Make(reflect.TypeFor[int32](), 3)
	for what, misuse := range map[string]func(){
		"a wider integer":      func() { strided.As[int32](field(rows, 0)) },
		"an integer as a ref":  func() { strided.As[int64](field(rows, 2)) },
		"other elements":       func() { strided.As[[]byte](field(rows, 1)) },
		"an index too high":    func() { strided.As[uint16](field(rows, 0)).Set(2, 0) },
		"too many values":      func() { strided.As[uint16](field(rows, 0)).Copy(make([]uint16, 3)) },
		"another's field":      func() { three.Field(strided.FieldOf(reflect.TypeFor[row](), 1)) },
		"pointers over bytes":  func() { strided.Over(reflect.TypeFor[string](), make([]byte, 16)) },
		"the wrong target":     func() { strided.Refer(field(rows, 2), three) },
		"bounds past the end":  func() { strided.Refer(field(rows, 1), three).Cut([]int32{0, 1, 4}) },
		"a slice as a pointer": func() { strided.Refer(field(rows, 1), three).Point() },
	} {
		t.Run(what, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			misuse()
		})
	}
}
