package colfile

import (
	"errors"
	"fmt"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// A Kind is what a node's values mean.
type Kind uint8

// The kinds. The last three are not leaves.
const (
	Null Kind = iota // every value is null
	Bool
	Int
	Uint
	Float
	String
	Binary
	Decimal
	Date
	Time // of day
	Timestamp
	Struct
	List
	Map
)

// maxDecimalDigits is several times what any engine writes. It bounds the text of a decimal.
const maxDecimalDigits = 1000

// A Type is a kind and, for a leaf, how it is stored.
type Type struct {
	Kind     Kind
	Physical format.Type
	Length   int           // of each value stored as FIXED_LEN_BYTE_ARRAY or INT96
	Bits     int           // of an Int, Uint or Float
	Scale    int           // of a Decimal
	Unit     time.Duration // of a Time or Timestamp
}

// Width is the size of a value in [Block.Fixed], or 0 if values come in [Block.Bytes].
func (t Type) Width() int {
	switch t.Physical {
	case format.Boolean:
		return 1
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	default:
		return 0
	}
}

func (t Type) leafName() string {
	name := [...]string{
		Null: "null", Bool: "bool", Int: "int", Uint: "uint", Float: "float", String: "string", Binary: "binary",
		Decimal: "decimal", Date: "date", Time: "time", Timestamp: "timestamp",
	}[t.Kind]
	switch {
	case t.Bits > 0:
		return fmt.Sprint(name, t.Bits)
	case t.Kind == Binary && t.Length > 0:
		return fmt.Sprintf("binary[%d]", t.Length)
	}
	return name
}

// leafType reads a leaf's annotation. One that is unknown, or does not suit the storage, is ignored, as the format asks.
func leafType(e element) (Type, error) {
	t, err := storedType(e)
	if err != nil {
		return t, err
	}
	as := func(kind Kind) Type { return Type{Kind: kind, Physical: t.Physical, Length: t.Length} }
	timed := func(kind Kind, unit format.TimeUnit) Type {
		if t.Kind != Int || unit.Value == nil {
			return t
		}
		return Type{Kind: kind, Physical: t.Physical, Unit: unit.Value.Duration()}
	}
	switch l := logical(e).(type) {
	case *format.NullType:
		t = as(Null)
	case *format.StringType, *format.EnumType, *format.JsonType:
		if t.Kind == Binary {
			t = as(String)
		}
	case *format.IntType:
		if bits := int(l.BitWidth); t.Kind == Int && (bits == t.Bits || t.Bits == 32 && (bits == 8 || bits == 16)) {
			if t.Bits = bits; !l.IsSigned {
				t.Kind = Uint
			}
		}
	case *format.Float16Type:
		if t.Length == 2 {
			t.Kind, t.Bits = Float, 16
		}
	case *format.DecimalType:
		if l.Scale < 0 || l.Scale > maxDecimalDigits {
			return t, fmt.Errorf("a decimal with a scale of %d", l.Scale)
		}
		if t.Kind == Int || t.Kind == Binary {
			t = as(Decimal)
			t.Scale = int(l.Scale)
		}
	case *format.DateType:
		if t.Physical == format.Int32 {
			t = as(Date)
		}
	case *format.TimeType:
		t = timed(Time, l.Unit)
	case *format.TimestampType:
		t = timed(Timestamp, l.Unit)
	}
	return t, nil
}

func storedType(e element) (Type, error) {
	t := Type{Physical: e.Type.V}
	if !e.Type.Valid {
		return t, errors.New("neither a type nor any fields")
	}
	switch t.Physical {
	case format.Boolean:
		t.Kind = Bool
	case format.Int32, format.Int64:
		t.Kind, t.Bits = Int, 8*t.Width()
	case format.Float, format.Double:
		t.Kind, t.Bits = Float, 8*t.Width()
	case format.Int96:
		t.Kind, t.Length = Timestamp, 12
	case format.ByteArray:
		t.Kind = Binary
	case format.FixedLenByteArray:
		if t.Kind, t.Length = Binary, int(e.TypeLength.V); t.Length <= 0 {
			return t, fmt.Errorf("a fixed length of %d", t.Length)
		}
	default:
		return t, fmt.Errorf("the unknown type %d", t.Physical)
	}
	return t, nil
}

// logical returns a field's annotation, or nil, translating the older converted types.
func logical(e element) format.LogicalTypeValue {
	if e.LogicalType.Value != nil || !e.ConvertedType.Valid {
		return e.LogicalType.Value
	}
	millis, micros := format.TimeUnit{Value: &format.MilliSeconds{}}, format.TimeUnit{Value: &format.MicroSeconds{}}
	switch c := e.ConvertedType.V; c {
	case deprecated.UTF8, deprecated.Enum, deprecated.Json:
		return &format.StringType{}
	case deprecated.Map, deprecated.MapKeyValue:
		return &format.MapType{}
	case deprecated.List:
		return &format.ListType{}
	case deprecated.Decimal:
		return &format.DecimalType{Scale: e.Scale.V}
	case deprecated.Date:
		return &format.DateType{}
	case deprecated.TimeMillis:
		return &format.TimeType{Unit: millis}
	case deprecated.TimeMicros:
		return &format.TimeType{Unit: micros}
	case deprecated.TimestampMillis:
		return &format.TimestampType{Unit: millis}
	case deprecated.TimestampMicros:
		return &format.TimestampType{Unit: micros}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &format.IntType{BitWidth: 8 << (c - deprecated.Uint8)}
	case deprecated.Int8, deprecated.Int16, deprecated.Int32, deprecated.Int64:
		return &format.IntType{BitWidth: 8 << (c - deprecated.Int8), IsSigned: true}
	default:
		return nil
	}
}
