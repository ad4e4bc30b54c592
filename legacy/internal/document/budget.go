package document

import "fmt"

// The limits apply once aliases are expanded. A real configuration has a hundred values.
const (
	configDepth = 32
	objectDepth = 100
	maxValues   = 10_000
	maxBytes    = 2 << 20
)

// budget counts what a file has used of the limits.
type budget struct {
	maxDepth    int
	onlyAliases bool // what is written out in full is bounded by the file's size

	aliases       int // that are being expanded
	values, bytes int
}

func (b *budget) spend(line, depth, size int) error {
	if !b.onlyAliases || b.aliases > 0 {
		b.values++
		b.bytes += size
	}
	switch over := b.values > maxValues || b.bytes > maxBytes; {
	case depth > b.maxDepth:
		return &SyntaxError{line, fmt.Sprintf("it is nested more than %d deep", b.maxDepth)}
	case over && b.onlyAliases:
		return &SyntaxError{line, fmt.Sprintf("its aliases stand for more than %d values or %d MiB", maxValues, maxBytes>>20)}
	case over:
		return &SyntaxError{line, fmt.Sprintf("it holds more than %d values or %d MiB, counting each use of an alias", maxValues, maxBytes>>20)}
	}
	return nil
}
