package activity

// MaxStackID is the highest id of a [Stack]. So whoever keeps the newest stack of each id has a bounded table.
const MaxStackID = 1 << 15

// A Stack is where in the program some launches or calls were made. A source sends each distinct stack once, no later
// than the batch that first uses it.
//
// A source that has run out of ids sends one again, with a new meaning. That meaning holds for the whole of the batch
// that has it, and for later ones. So look an id up when its batch comes, and keep the stack instead of the id.
type Stack struct {
	ID     uint32  // from 1 to [MaxStackID]
	Frames []Frame // outermost first

	// Layer is the path of the module that is running, as the model has it, such as model.layers.7.mlp.down_proj.
	// It is empty outside a model.
	Layer string

	// Operator is the framework's operator, such as aten::addmm. It is empty if the source does not know it.
	Operator string

	// Backward says that the work is part of a backward pass. Frames and Layer are then those of the forward call
	// that it belongs to, if that is known.
	Backward bool
}

// A Frame is one call of a [Stack].
type Frame struct {
	Function string
	File     string // relative to the package or the script, such as torch/nn/modules/linear.py
	Line     uint32 // zero if unknown

	// Library says that the code is not the program's own, but that of an installed package or of the language.
	Library bool
}
