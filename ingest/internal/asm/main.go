// Command asm generates the amd64 kernels of the packages beside it. It is a
// module of its own so that avo stays out of the library's dependencies.
//
// Each kernel has a plain Go twin in its package, which is the specification.
package main

//go:generate go run .

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	for pkg, kernels := range map[string][]func(gen){
		"jpeg":     {unstuff, skip, decode, idct},
		"resample": {blend, transpose},
		"colour":   {upsample, fromYCbCr, interleave, normalize},
	} {
		if err := generate(pkg, kernels); err != nil {
			log.Fatalf("%s: %v", pkg, err)
		}
	}
}

// upperRegister matches the vector registers that avo will allocate but AVX2 lacks.
var upperRegister = regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`)

func generate(pkg string, kernels []func(gen)) error {
	g := gen{build.NewContext()}
	g.ConstraintExpr("!purego")
	for _, kernel := range kernels {
		kernel(g)
	}
	file, err := g.Result()
	if err != nil {
		return err
	}
	file.Includes = append(file.Includes, "go_asm.h")
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: "ingest/internal/asm", Pkg: pkg}).Print(file)
	if err != nil {
		return err
	}
	if r := upperRegister.Find(text); r != nil {
		return fmt.Errorf("a kernel was given the register %s, which needs AVX-512", r)
	}
	return os.WriteFile(filepath.Join("..", pkg, "kernels_amd64.s"), text, 0o644)
}

// gen adds to avo's instructions the idioms that several kernels share.
type gen struct{ *build.Context }

// function starts a kernel. Its declaration is in the package's kernels_amd64.go,
// and go vet checks that the two agree.
func (g gen) function(name, signature string) {
	g.Function(name)
	g.Attributes(attr.NOSPLIT)
	g.SignatureExpr(signature)
}

// arg loads an integer or pointer argument.
func (g gen) arg(name string) reg.GPVirtual {
	r := g.GP64()
	g.Load(g.Param(name), r)
	return r
}

// base loads the address of a slice argument.
func (g gen) base(name string) reg.GPVirtual {
	r := g.GP64()
	g.Load(g.Param(name).Base(), r)
	return r
}

// length loads the length of a slice argument.
func (g gen) length(name string) reg.GPVirtual {
	r := g.GP64()
	g.Load(g.Param(name).Len(), r)
	return r
}

// copyOf returns a new register with the value of r.
func (g gen) copyOf(r operand.Op) reg.GPVirtual {
	c := g.GP64()
	g.MOVQ(r, c)
	return c
}

// constant defines 32 read-only bytes that repeat pattern, a slice of integers.
func (g gen) constant(name string, pattern any) operand.Mem {
	data, err := binary.Append(nil, binary.LittleEndian, pattern)
	if err != nil {
		panic(err)
	}
	for len(data) < 32 {
		data = append(data, data...)
	}
	mem := g.StaticGlobal(name)
	g.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := 0; i < 32; i += 8 {
		g.AppendDatum(operand.U64(binary.LittleEndian.Uint64(data[i:])))
	}
	return mem
}

// vector loads 32 bytes.
func (g gen) vector(m operand.Mem) reg.VecVirtual {
	v := g.YMM()
	g.VMOVDQU(m, v)
	return v
}

// op applies a three-operand instruction, and returns its result in a new
// register. The operands are in Intel's order: op(g.VPSUBD, a, b) is a minus b.
func (g gen) op(instruction func(...operand.Op), a, b operand.Op) reg.VecVirtual {
	v := g.YMM()
	instruction(b, a, v)
	return v
}

// fixed adapts for op an instruction that has no masked form, and so is not variadic.
func fixed(instruction func(a, b, c operand.Op)) func(...operand.Op) {
	return func(ops ...operand.Op) { instruction(ops[0], ops[1], ops[2]) }
}

// cover emits a loop that runs body with x at 0, step, 2*step and so on. The
// last turn is moved back so that it ends exactly at n, which is step at least.
func (g gen) cover(label string, n operand.Op, step int, body func(x reg.GPVirtual)) {
	x, last := g.GP64(), g.copyOf(n)
	g.SUBQ(operand.U8(step), last)
	g.XORL(x.As32(), x.As32())
	g.Label(label)
	g.CMPQ(x, last)
	g.CMOVQGT(last, x)
	body(x)
	g.ADDQ(operand.U8(step), x)
	g.CMPQ(x, n)
	g.JLT(operand.LabelRef(label))
}

// finish returns from a kernel that used vector registers.
func (g gen) finish() {
	g.VZEROUPPER()
	g.RET()
}

func at(base reg.Register) operand.Mem { return operand.Mem{Base: base} }

// field addresses a field of the struct at base, by its name in go_asm.h.
func field(base reg.Register, name string) operand.Mem {
	return operand.Mem{Base: base, Symbol: operand.Symbol{Name: name}}
}
