package script

import "strings"

// An unknown part is masked as one private-use character for each of its bytes, and then maskEnd.
const (
	maskBase = 0xF0000
	maskEnd  = maskBase + 256
)

func isMask(r rune) bool { return r >= maskBase && r <= maskEnd }

// Mask returns a word as text in which no parser finds a space, a quote or other syntax within
// an unknown part. So the text can be split, edited or read as YAML, and then unmasked.
func Mask(w Word) string {
	var b strings.Builder
	for _, p := range w.Parts {
		if !p.Unknown {
			b.WriteString(p.Text)
			continue
		}
		for i := range len(p.Text) {
			b.WriteRune(maskBase + rune(p.Text[i]))
		}
		b.WriteRune(maskEnd)
	}
	return b.String()
}

// IsMasked reports whether text has an unknown part.
func IsMasked(text string) bool { return strings.ContainsRune(text, maskEnd) }

// Unmask is the inverse of Mask.
func Unmask(text string) Word {
	if !IsMasked(text) {
		return Literal(text)
	}
	var b builder
	var expression []byte
	for _, r := range text {
		switch {
		case r == maskEnd:
			b.add(Unknown(string(expression)))
			expression = nil
		case isMask(r):
			expression = append(expression, byte(r-maskBase))
		default:
			b.text(string(r))
		}
	}
	return b.word()
}
