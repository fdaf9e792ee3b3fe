package tfrecord

import (
	"errors"
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed reports a payload that is not a tf.train.Example.
var ErrMalformed = errors.New("not a tf.train.Example")

// The messages, by their field numbers:
//
//	Example  { Features features = 1 }
//	Features { repeated Entry feature = 1 }
//	Entry    { string key = 1; Feature value = 2 }
//	Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3 } }
//	...List  { repeated value = 1 }
const (
	onlyField  protowire.Number = 1
	keyField   protowire.Number = 1
	valueField protowire.Number = 2
)

// An Example is the payload of a record, which its methods take for a tf.train.Example. Of a
// tf.train.SequenceExample they see the context.
type Example []byte

// Feature returns the feature with the given name. If there is none, or the Example is malformed, the methods of the
// result say so. Each call looks through all the names: to read many features, use [Example.Features].
func (e Example) Feature(name string) Feature {
	var found []byte
	exists := false
	s := scanner{example: e}
	for key, value, ok := s.next(); ok; key, value, ok = s.next() {
		if string(key) == name {
			found, exists = value, true // of two with one name the last counts, as in any protobuf map
		}
	}
	switch {
	case s.malformed:
		return Feature{state: malformed}
	case !exists:
		return Feature{state: missing, asked: name, lists: e}
	}
	kind, lists, state := parseFeature(found)
	return Feature{asked: name, kind: kind, lists: lists, state: state}
}

// Features yields the features in the order stored, in one pass. If the Example is malformed, the last one yielded
// has an [Feature.Err]. A name is valid for as long as the Example is, and comparing string(name) does not allocate.
func (e Example) Features() iter.Seq2[[]byte, Feature] {
	return func(yield func([]byte, Feature) bool) {
		s := scanner{example: e}
		for key, value, ok := s.next(); ok; key, value, ok = s.next() {
			kind, lists, state := parseFeature(value)
			if !yield(key, Feature{key: key, kind: kind, lists: lists, state: state}) || state == malformed {
				return
			}
		}
		if s.malformed {
			yield(nil, Feature{state: malformed})
		}
	}
}

func (e Example) names() string {
	var names []string
	for name := range e.Features() {
		names = append(names, string(name))
	}
	return fmt.Sprintf("%q", names)
}

// A scanner steps through the entries of an Example. Examples joined end to end are one Example.
type scanner struct {
	example, features []byte // what is left of each
	malformed         bool
}

func (s *scanner) next() (key, value []byte, ok bool) {
	if len(s.features) == 0 && short(s.example, onlyField) == len(s.example) {
		s.features, s.example = s.example[2:], nil
	}
	// The usual entry is short, and is a key followed by a value.
	if end := short(s.features, onlyField); end > 0 {
		entry := s.features[2:end]
		if middle := short(entry, keyField); middle > 0 && short(entry[middle:], valueField) == len(entry)-middle {
			s.features = s.features[end:]
			return entry[2:middle:middle], entry[middle+2:], true
		}
	}
	return s.nextOfAnyForm()
}

// short returns the size of a message's first field if that has the given number and a length of one byte, as nearly
// all have; otherwise -1.
func short(message []byte, number protowire.Number) int {
	if len(message) >= 2 && message[0] == byte(number)<<3|byte(protowire.BytesType) && message[1] < 0x80 &&
		int(message[1]) <= len(message)-2 {
		return 2 + int(message[1])
	}
	return -1
}

func (s *scanner) nextOfAnyForm() (key, value []byte, ok bool) {
	for !s.malformed && len(s.features)+len(s.example) > 0 {
		if len(s.features) == 0 {
			if number, body := s.field(&s.example); number == onlyField {
				s.features = body
			}
			continue
		}
		number, entry := s.field(&s.features)
		if number != onlyField {
			continue
		}
		for len(entry) > 0 {
			switch number, body := s.field(&entry); number {
			case keyField:
				key = body
			case valueField:
				value = body
			}
		}
		return key, value, !s.malformed
	}
	return nil, nil, false
}

// field takes the first field off a message. The number is 0 unless the field is length-delimited.
func (s *scanner) field(message *[]byte) (protowire.Number, []byte) {
	number, kind, body, rest := splitField(*message)
	*message = rest
	if number == 0 {
		s.malformed = true
	}
	if kind != protowire.BytesType {
		return 0, nil
	}
	return number, body
}

// splitField splits a message into its first field and the rest. The body of a length-delimited field lacks the
// length. The number is 0 if the field is malformed.
func splitField(message []byte) (number protowire.Number, kind protowire.Type, body, rest []byte) {
	number, kind, n := protowire.ConsumeTag(message)
	if n < 0 {
		return 0, 0, nil, nil
	}
	if message = message[n:]; kind == protowire.BytesType {
		body, n = protowire.ConsumeBytes(message)
	} else if n = protowire.ConsumeFieldValue(number, kind, message); n >= 0 {
		body = message[:n]
	}
	if n < 0 {
		return 0, 0, nil, nil
	}
	return number, kind, body[:len(body):len(body)], message[n:]
}
