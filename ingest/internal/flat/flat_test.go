package flat_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/millrace/millrace/ingest/internal/flat"
)

type batch struct {
	Pixels []uint8
	Name   string
	Floats []float32
	Labels []int64
}

func codecOf[B any](tb testing.TB) *flat.Codec[B] {
	tb.Helper()
	c, err := flat.For[B]()
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

// trip passes each value through one Memory, and checks how many bytes went in bodies.
func trip[B any](t *testing.T, bulk int, values ...B) {
	t.Helper()
	c := codecOf[B](t)
	var memory flat.Memory
	for _, value := range values {
		head, from, err := c.Split(nil, value)
		if err != nil {
			t.Fatal(err)
		}
		got, to, err := c.Join(head, &memory, 1<<20)
		for _, body := range from {
			if len(body) > 0 {
				for len(to[0]) == 0 {
					to = to[1:]
				}
				bulk, to = bulk-copy(to[0], body), to[1:]
			}
		}
		if err != nil || !reflect.DeepEqual(got, value) {
			t.Errorf("got %+v, %v; want %+v", got, err, value)
		}
	}
	if bulk != 0 {
		t.Errorf("%T: the bodies are %d bytes short", values[0], bulk)
	}
}

func TestValuesComeBackWhole(t *testing.T) {
	trip(t, 3+8+1+8, &batch{Pixels: []uint8{1, 2, 3}, Name: "a", Labels: []int64{-1}}, nil, &batch{Pixels: []uint8{4}, Floats: []float32{1, 2}, Labels: []int64{}})
	trip(t, 4, batch{Floats: []float32{1}})
	trip(t, 6, []int16{1, 2, 3}, nil, []int16{})
	trip(t, 0, []string{"a"})
	trip(t, 0, time.Unix(1, 2).UTC())
}

func TestBodiesAreTheValuesOwnMemory(t *testing.T) {
	c, value := codecOf[*batch](t), &batch{Pixels: make([]uint8, 1000)}
	head, bodies, _ := c.Split(nil, value)
	if len(head) > 20 || &bodies[0][0] != &value.Pixels[0] {
		t.Errorf("the pixels were copied: the head has %d bytes", len(head))
	}
	var memory flat.Memory
	if _, _, err := c.Join(head, &memory, 999); !errors.Is(err, flat.ErrTooLarge) || memory != nil {
		t.Errorf("over the limit: %v, with memory %v", err, memory)
	}
	first, _, _ := c.Join(head, &memory, 1000)
	second, bodies, _ := c.Join(head, &memory, 1000)
	if &first.Pixels[0] != &second.Pixels[0] || &bodies[0][0] != &second.Pixels[0] {
		t.Error("the memory was not used again")
	}
}

func FuzzJoin(f *testing.F) {
	c := codecOf[*batch](f)
	head, _, _ := c.Split(nil, &batch{Pixels: make([]uint8, 300), Name: "a", Labels: []int64{1}})
	f.Add(head)
	f.Fuzz(func(t *testing.T, head []byte) {
		_, bodies, _ := c.Join(head, new(flat.Memory), 1000)
		total := 0
		for _, body := range bodies {
			total += len(body)
		}
		if total > 1000 {
			t.Errorf("the bodies have %d bytes", total)
		}
	})
}
