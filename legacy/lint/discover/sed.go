package discover

import (
	"errors"
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// maxSedScript bounds the time that a pattern can take.
const maxSedScript = 1 << 10

// sedCall is the command line of sed.
type sedCall struct {
	scripts           []string // masked
	files             []script.Word
	extended, inPlace bool
	otherOption       bool
}

var sedOptions = regexp.MustCompile(`^-([Er]*)(?:(e)|(i).*)?$`)

func parseSedCall(args []script.Word) (c sedCall) {
	long := strings.NewReplacer("--in-place", "-i", "--regexp-extended", "-E", "--expression", "-e")
	for i := 0; i < len(args); i++ {
		word := script.Mask(args[i])
		switch options := sedOptions.FindStringSubmatch(long.Replace(word)); {
		case strings.HasPrefix(word, "--expression="):
			c.scripts = append(c.scripts, strings.TrimPrefix(word, "--expression="))
		case options != nil:
			c.extended, c.inPlace = c.extended || options[1] != "", c.inPlace || options[3] != ""
			if options[2] != "" && i+1 < len(args) {
				i++
				c.scripts = append(c.scripts, script.Mask(args[i]))
			}
		case strings.HasPrefix(word, "-"):
			c.otherOption, c.inPlace = true, c.inPlace || inPlaceOption.MatchString(word)
		case word != "": // BSD's -i takes an empty word
			c.files = append(c.files, args[i])
		}
	}
	if len(c.scripts) == 0 && len(c.files) > 0 {
		c.scripts, c.files = []string{script.Mask(c.files[0])}, c.files[1:]
	}
	return c
}

// sedCommand is an s or a d command.
type sedCommand struct {
	address     *regexp.Regexp // nil for every line
	pattern     *regexp.Regexp // nil for d
	replacement string         // as Regexp.Expand takes it
	global      bool
}

var errSed = errors.New("this use of sed is not followed")

// apply returns what the call makes of a text. It knows the commands s and d, each with
// at most one pattern as its address.
func (c sedCall) apply(text string) (string, error) {
	source := strings.Join(c.scripts, "\n")
	if c.otherOption || len(source) > maxSedScript {
		return "", errSed
	}
	for source = strings.TrimLeft(source, "; \t\n"); source != ""; source = strings.TrimLeft(source, "; \t\n") {
		command, rest, ok := c.parseCommand(source)
		if !ok {
			return "", errSed
		}
		var b strings.Builder
		for line := range strings.Lines(text) {
			if !command.edit(&b, line) {
				return "", errTooLarge
			}
		}
		text, source = b.String(), rest
	}
	return text, nil
}

var sedFlags = regexp.MustCompile(`^(g?)[ \t]*(?:[;\n]|$)`)

func (c sedCall) parseCommand(source string) (command sedCommand, rest string, ok bool) {
	if source[0] == '/' {
		if command.address, source, ok = c.parsePattern(source[1:], '/'); !ok {
			return command, "", false
		}
	}
	switch source = strings.TrimLeft(source, " "); {
	case strings.HasPrefix(source, "d"):
		return command, source[1:], sedFlags.MatchString(source[1:])
	case len(source) < 2 || source[0] != 's':
		return command, "", false
	}
	command.pattern, rest, ok = c.parsePattern(source[2:], source[1])
	replacement, rest, closed := cutUnescaped(rest, source[1])
	flags := sedFlags.FindStringSubmatch(rest)
	if !ok || !closed || flags == nil || caseConversion.MatchString(replacement) {
		return command, "", false
	}
	command.replacement, command.global = sedEscape.ReplaceAllStringFunc(replacement, replacementPiece), flags[1] != ""
	return command, rest[len(flags[0]):], true
}

// cutUnescaped splits at the first delimiter that has no backslash.
func cutUnescaped(text string, delimiter byte) (before, after string, found bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case delimiter:
			return text[:i], text[i+1:], true
		case '\\':
			i++
		}
	}
	return "", "", false
}

var (
	sedEscape      = regexp.MustCompile(`(?s)\\.|[&$]`)
	caseConversion = regexp.MustCompile(`\\[LUluE]`)
	// patternPiece matches a bracket expression, an escape, or a character that only an extended pattern takes as an operator.
	patternPiece = regexp.MustCompile(`\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|[(){}|+?]`)
)

func replacementPiece(piece string) string {
	last := piece[len(piece)-1:]
	switch {
	case piece == "&":
		return "${0}"
	case last == "$":
		return "$$"
	case last >= "0" && last <= "9":
		return "${" + last + "}"
	}
	return strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`, `\`, "").Replace(piece)
}

// parsePattern reads a pattern up to its delimiter, and converts it to Go's syntax.
func (c sedCall) parsePattern(source string, delimiter byte) (_ *regexp.Regexp, rest string, ok bool) {
	pattern, rest, ok := cutUnescaped(source, delimiter)
	if !ok || pattern == "" || script.IsMasked(pattern) {
		return nil, "", false
	}
	compiled, err := regexp.Compile(patternPiece.ReplaceAllStringFunc(pattern, func(piece string) string {
		switch last := piece[len(piece)-1:]; {
		case piece[0] == '[':
			return strings.NewReplacer(`\t`, "\t", `\`, `\\`).Replace(piece)
		case piece == `\<` || piece == `\>`:
			return `\b`
		case piece == `\`+string(delimiter):
			return regexp.QuoteMeta(last)
		case c.extended || !strings.ContainsAny(last, "(){}|+?"):
			return piece
		case len(piece) == 1:
			return `\` + piece
		default:
			return last
		}
	}))
	if err != nil {
		return nil, "", false
	}
	compiled.Longest()
	return compiled, rest, true
}

// edit writes what the command makes of a line. It returns false if the result grows too large.
func (c sedCommand) edit(out *strings.Builder, line string) bool {
	body := strings.TrimSuffix(line, "\n")
	switch {
	case c.address != nil && !c.address.MatchString(body):
		out.WriteString(line)
		return true
	case c.pattern == nil:
		return true
	}
	end, count := 0, 1
	if c.global {
		count = -1
	}
	for _, match := range c.pattern.FindAllStringSubmatchIndex(body, count) {
		if out.Len() > script.MaxSize {
			return false
		}
		out.WriteString(body[end:match[0]])
		out.Write(c.pattern.ExpandString(nil, c.replacement, body, match))
		end = match[1]
	}
	out.WriteString(line[end:])
	return true
}
