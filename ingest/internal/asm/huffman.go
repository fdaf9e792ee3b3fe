package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These agree with package jpeg.
const (
	lanes     = 5
	tableBits = 11
	longBits  = 16 - tableBits
	endsSize  = 4 * (120 + 1)     // bytes of machine.ends for each lane
	coefsSize = 2 * 64 * (48 + 1) // bytes of machine.coefs for each lane
)

func unstuff(g gen) {
	g.function("unstuffAVX2", "func(dst, src []byte) (read, written int)")
	dst, src, size := g.base("dst"), g.base("src"), g.length("src")
	read, written, next, mask := g.GP64(), g.GP64(), g.GP64(), g.GP64()
	g.XORL(read.As32(), read.As32())
	g.XORL(written.As32(), written.As32())
	ones := g.vector(g.constant("ones", []int8{-1}))

	g.Label("vector")
	g.LEAQ(at(read).Offset(32), next)
	g.CMPQ(next, size)
	g.JGE(operand.LabelRef("byte"))
	v := g.vector(at(src).Idx(read, 1))
	g.VMOVDQU(v, at(dst).Idx(written, 1))
	g.VPMOVMSKB(g.op(g.VPCMPEQB, v, ones), mask.As32())
	g.TESTL(mask.As32(), mask.As32())
	g.JNE(operand.LabelRef("found"))
	g.MOVQ(next, read)
	g.ADDQ(operand.U8(32), written)
	g.JMP(operand.LabelRef("vector"))

	g.Label("found")
	g.TZCNTL(mask.As32(), mask.As32())
	g.ADDQ(mask, read)
	g.ADDQ(mask, written)
	g.Label("stuffed")
	g.CMPB(at(src).Idx(read, 1).Offset(1), operand.U8(0))
	g.JNE(operand.LabelRef("done"))
	g.ADDQ(operand.U8(2), read)
	g.INCQ(written)
	g.JMP(operand.LabelRef("vector"))

	g.Label("byte")
	g.CMPQ(read, size)
	g.JGE(operand.LabelRef("done"))
	g.MOVBLZX(at(src).Idx(read, 1), mask.As32())
	g.MOVB(mask.As8(), at(dst).Idx(written, 1))
	g.LEAQ(at(read).Offset(1), next)
	g.CMPB(mask.As8(), operand.U8(0xff))
	g.JEQ(operand.LabelRef("last"))
	g.MOVQ(next, read)
	g.INCQ(written)
	g.JMP(operand.LabelRef("byte"))
	g.Label("last")
	g.CMPQ(next, size)
	g.JLT(operand.LabelRef("stuffed"))

	g.Label("done")
	g.Store(read, g.Return("read"))
	g.Store(written, g.Return("written"))
	g.finish()
}

// machine holds the registers of the two Huffman kernels: all fifteen.
type machine struct {
	gen
	m, three  reg.GPPhysical
	pos, slot [lanes]reg.GPPhysical
	i, temp   reg.GPPhysical // i is the index of the current entry
	// One register remains. When skipping it is the address of the data. When
	// decoding it keeps the window of bits, and each pos is the address of a bit.
	spare    reg.GPPhysical
	decoding bool
}

func newMachine(g gen, decoding bool) machine {
	return machine{
		gen: g, m: reg.RDI, three: reg.RBP, i: reg.RCX, temp: reg.RDX, spare: reg.RAX, decoding: decoding,
		pos:  [lanes]reg.GPPhysical{reg.R8, reg.R9, reg.R10, reg.R11, reg.R12},
		slot: [lanes]reg.GPPhysical{reg.RBX, reg.RSI, reg.R13, reg.R14, reg.R15},
	}
}

func (k machine) field(name string) operand.Mem { return field(k.m, "machine_"+name) }

// step addresses the current entry of the tables.
func (k machine) step() operand.Mem { return k.field("tables+tables_steps").Idx(k.i, 2) }

// rebase loads the address of the data and, when decoding, applies it to each pos.
func (k machine) rebase(apply func(origin, pos operand.Op)) {
	k.Load(k.Param("data").Base(), k.spare)
	if k.decoding {
		k.SHLQ(operand.U8(3), k.spare)
		for _, pos := range k.pos {
			apply(k.spare, pos)
		}
	}
}

// peek sets i to a lane's next n bits.
func (k machine) peek(lane, n int) {
	w, address := k.i, at(k.spare).Idx(k.i, 1)
	if k.decoding {
		w, address = k.spare, at(k.i)
	}
	k.SHRXQ(k.three, k.pos[lane], k.i)
	k.MOVBEQQ(address, w)
	k.BZHIL(k.three.As32(), k.pos[lane].As32(), k.temp.As32())
	k.SHLXQ(k.temp, w, w)
	if k.decoding {
		k.MOVQ(w, k.i)
	}
	k.SHRQ(operand.U8(64-n), k.i)
}

// run emits a kernel. For each lane in turn it finds the next step, and calls
// consume with the step's low byte, sign-extended, in temp.
func (k machine) run(name string, consume func(lane int)) {
	k.function(name, "func(m *struct{}, data []byte) int")
	saved := k.AllocLocal(8)
	k.Load(k.Param("m"), k.m)
	k.MOVL(operand.U32(3), k.three.As32())
	for lane := range lanes {
		k.MOVL(k.field("pos").Offset(4*lane), k.pos[lane].As32())
		k.MOVL(k.field("slot").Offset(4*lane), k.slot[lane].As32())
	}
	k.rebase(k.ADDQ)

	k.Label("turn")
	for lane := range lanes {
		k.peek(lane, tableBits)
		k.MOVWLZX(k.field("route").Idx(k.slot[lane], 2), k.temp.As32())
		k.ADDL(k.temp.As32(), k.i.As32())
		k.lookUp()
		k.JGT(label("long", lane))
		k.Label(string(label("found", lane)))
		consume(lane)
	}
	k.JMP(operand.LabelRef("turn"))

	for lane := range lanes {
		k.Label(string(label("long", lane)))
		k.MOVWLZX(k.step(), k.temp.As32())
		k.ROLW(operand.U8(8), k.temp.As16())
		k.SHLL(operand.U8(longBits), k.temp.As32())
		k.MOVL(k.temp.As32(), saved)
		k.peek(lane, tableBits+longBits)
		k.ANDL(operand.U8(1<<longBits-1), k.i.As32())
		k.ADDL(saved, k.i.As32())
		k.lookUp()
		k.JLE(label("found", lane))
		k.MOVL(operand.U32(lane), k.i.As32())
		k.JMP(operand.LabelRef("stop"))
	}

	k.Label("stop")
	k.rebase(k.SUBQ)
	for lane := range lanes {
		k.MOVL(k.pos[lane].As32(), k.field("pos").Offset(4*lane))
		k.MOVL(k.slot[lane].As32(), k.field("slot").Offset(4*lane))
	}
	k.Store(k.i, k.ReturnIndex(0))
	k.RET()
}

func label(name string, lane int) operand.LabelRef { return operand.LabelRef(fmt.Sprint(name, lane)) }

func (k machine) lookUp() {
	k.MOVBQSX(k.step(), k.temp)
	k.TESTL(k.temp.As32(), k.temp.As32())
}

// advance moves a lane's slot on by the current step, but not past the end of its block.
func (k machine) advance(lane int) {
	slot := k.slot[lane].As32()
	k.MOVBLZX(k.step().Offset(1), k.i.As32())
	k.LEAL(at(k.slot[lane]).Offset(1), k.temp.As32())
	k.ORL(operand.U8(63), k.temp.As32())
	k.ADDL(k.i.As32(), slot)
	k.CMPL(slot, k.temp.As32())
	k.CMOVLCC(k.temp.As32(), slot)
}

func skip(g gen) {
	k := newMachine(g, false)
	k.run("skipBMI2", func(lane int) {
		k.SUBQ(k.temp, k.pos[lane])
		k.advance(lane)
		k.SHRL(operand.U8(6), k.temp.As32())
		k.MOVL(k.pos[lane].As32(), k.field("ends").Offset(lane*endsSize).Idx(k.temp, 4))
	})
}

func decode(g gen) {
	k := newMachine(g, true)
	w := k.spare
	k.run("decodeBMI2", func(lane int) {
		k.SUBQ(k.temp, k.pos[lane])
		k.SHRXQ(k.temp, w, w)
		k.ADDL(k.field("tables+tables_bases").Idx(k.i, 4), w.As32())
		k.MOVWLZX(k.field("tables+tables_values").Idx(w, 2), w.As32())
		k.advance(lane)
		k.MOVWLZX(k.field("places").Idx(k.slot[lane], 2), k.temp.As32())
		k.MOVW(w.As16(), k.field("coefs").Offset(lane*coefsSize).Idx(k.temp, 2))
	})
}
