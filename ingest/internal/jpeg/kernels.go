package jpeg

// kernels are the inner loops. Every set gives the same output as plainKernels,
// whose functions say what each does.
type kernels struct {
	unstuff func(dst, src []byte) (read, written int)
	skip    func(m *machine, data []byte) int
	decode  func(m *machine, data []byte) int
	idct    func(dst []byte, row, stride int, blocks []block, step int, quant *block)
}

var plainKernels = kernels{unstuffPlain, skipPlain, decodePlain, idctPlain}
