package script

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// ReadBatch visits the commands of a .cmd or .bat script, in every branch and in the order written.
func ReadBatch(text finding.Source, scope *Scope, visit Visit) error {
	if err := scope.checkSize(text); err != nil {
		return err
	}
	b := &batch{
		text: text, scope: scope, visit: visit, lines: strings.Split(text.Content, "\n"),
		delayed: delayedExpansion.MatchString(text.Content), jumps: map[string]int{},
	}
	for b.err == nil && b.next < len(b.lines) {
		b.line(scope)
	}
	return cmp.Or(b.err, scope.spend(text, 0, 0))
}

type batch struct {
	text  finding.Source
	scope *Scope
	visit Visit
	lines []string
	next  int // the index of the line to read

	delayed bool           // !NAME! is a variable too
	jumps   map[string]int // for each label, how many assignments came before the first goto to it
	depth   int
	err     error
}

var (
	delayedExpansion = regexp.MustCompile(`(?i)enabledelayedexpansion`)
	batchComment     = regexp.MustCompile(`(?i)^[@\s]*(?:rem(?:[\s.:/]|$)|::)`)
	batchLabel       = regexp.MustCompile(`^\s*:([^\s:]+)`)
	batchSet         = regexp.MustCompile(`(?i)^set\s+(/[ap]\s*)?("?)([^=]+)=(.*)`)
	batchSetAnywhere = regexp.MustCompile(`(?i)\bset\s+(?:/[ap]\s*)?"?([^=\s]+)=`)
	batchJump        = regexp.MustCompile(`(?i)^(?:goto[\s:]+|(call)\s+:)(\S+)`)
	// batchCondition matches what comes before the command of an if, an else or a for.
	batchCondition = regexp.MustCompile(`(?i)^(?:else\b|for\s.*?\)\s*do\b|if\s+(?:/i\s+)?(?:not\s+)?` +
		`(?:(?:exist|defined|errorlevel)\s+` + batchOperand + `|` + batchOperand + `?(?:\s*==\s*|\s+(?:equ|neq|lss|leq|gtr|geq)\s+)` + batchOperand + `))`)
)

const batchOperand = `(?:(?:"[^"]*"|[^\s"=])+)`

// line reads one line and those that continue it. Each %NAME% gets its value from percents, since
// cmd replaces those of a whole block before it runs any of it.
func (b *batch) line(percents *Scope) (closed bool, rest []Word) {
	first := b.lines[b.next]
	if b.err = b.scope.spend(b.text, b.next+1, stepCost); batchComment.MatchString(first) {
		b.next++
		return false, nil
	}
	if label := batchLabel.FindStringSubmatch(first); label != nil {
		if before, jumped := b.jumps[strings.ToLower(label[1])]; jumped {
			b.scope.forgetSince(before)
		}
		b.next++
		return false, nil
	}
	return b.commands(b.continuedLine(percents), percents)
}

// continuedLine returns the next line, expanded, as one piece for each line that a caret joins.
func (b *batch) continuedLine(percents *Scope) (pieces []Word) {
	for continues := true; continues && b.next < len(b.lines); b.next++ {
		line := b.lines[b.next]
		continues = (len(line)-len(strings.TrimRight(line, "^")))%2 == 1
		if continues {
			line = line[:len(line)-1]
		}
		pieces = append(pieces, Literal(expandBatch(line, percentReference, percents)).At(b.text.At(b.next+1)))
	}
	return pieces
}

var (
	percentReference = regexp.MustCompile(`%%(?:~[a-z]*)?[a-zA-Z]\b|%%|%(?:~[a-z]*)?\d|%\*|%[^%]+%`)
	delayedReference = regexp.MustCompile(`![\w:~,=-]+!`)
)

// expandBatch replaces the variables of a line. The result is masked.
func expandBatch(line string, references *regexp.Regexp, scope *Scope) string {
	return references.ReplaceAllStringFunc(line, func(reference string) string {
		if reference == "%%" {
			return "%"
		}
		name := strings.Replace(strings.Trim(reference, "%!"), "*", allArguments, 1)
		if _, err := strconv.Atoi(strings.TrimPrefix(name, "~")); err == nil {
			name = strings.TrimPrefix(name, "~")
		}
		if value, known := scope.Env(name, Batch); known && !strings.HasPrefix(reference, "%%") {
			return Mask(value)
		}
		return Mask(Unknown(reference))
	})
}

// commands reads the commands of a line. If a bracket closes the present block, it returns what follows that.
func (b *batch) commands(pieces []Word, percents *Scope) (closed bool, rest []Word) {
	if b.depth++; b.depth > maxNested {
		b.err = tooDeep(b.text, b.next)
	}
	defer func() { b.depth-- }()
	for pieces = trimPieces(pieces); b.err == nil && !closed && len(pieces) > 0; pieces = trimPieces(pieces) {
		text := pieces[0].String()
		b.err = b.scope.spend(b.text, b.next, len(text))
		switch condition := batchCondition.FindString(text); {
		case b.err != nil:
		case batchComment.MatchString(text):
			return false, nil
		case text[0] == ')':
			return true, dropBytes(pieces, 1)
		case text[0] == '(':
			pieces = b.block(dropBytes(pieces, 1), percents)
		case condition != "" || strings.HasPrefix(text, "&&") || strings.HasPrefix(text, "||"):
			b.scope.branch(func() { closed, pieces = b.conditional(dropBytes(pieces, max(len(condition), 2)), percents) })
		case text[0] == '&' || text[0] == '|':
			pieces = dropBytes(pieces, 1)
		default:
			var command []Word
			command, pieces = cutCommand(pieces, percents != b.scope)
			b.command(command)
		}
	}
	return closed, pieces
}

// conditional reads what a condition governs: one block, or else the rest of the line.
func (b *batch) conditional(pieces []Word, percents *Scope) (closed bool, rest []Word) {
	if pieces = trimPieces(pieces); len(pieces) > 0 && pieces[0].String()[0] == '(' {
		return false, b.block(dropBytes(pieces, 1), percents)
	}
	return b.commands(pieces, percents)
}

// block reads up to the closing bracket, and returns what follows it on its line.
func (b *batch) block(pieces []Word, percents *Scope) []Word {
	if percents == b.scope {
		percents = b.scope.Child()
	}
	closed, rest := b.commands(pieces, percents)
	for !closed && b.err == nil && b.next < len(b.lines) {
		closed, rest = b.line(percents)
	}
	return rest
}

func (b *batch) command(pieces []Word) {
	for i, p := range pieces {
		if b.delayed {
			pieces[i] = Literal(expandBatch(p.String(), delayedReference, b.scope)).At(p.Place)
		}
	}
	text := joined(pieces, "").String()
	if set := batchSet.FindStringSubmatch(text); set != nil {
		b.set(set[3], set[4], set[1] != "", set[2] != "", pieces[0].Place)
	} else if jump := batchJump.FindStringSubmatch(text); jump != nil {
		b.jump(strings.ToLower(jump[2]), jump[1] != "")
	} else if c := batchCommand(pieces); len(c.Words) > 0 {
		c.Scope = b.scope
		b.err = b.visit(c)
	}
}

func (b *batch) set(name, value string, computed, quoted bool, at finding.Place) {
	if end := strings.LastIndexByte(value, '"'); quoted && end >= 0 {
		value = value[:end]
	}
	if name = b.scope.powerShellName("env:" + name); computed {
		b.scope.Forget(strings.TrimRight(name, " +-*/"))
	} else {
		b.scope.Set(name, Unmask(value).At(at))
	}
}

// jump makes unknown the variables whose assignments a goto may skip, or a subroutine may make.
func (b *batch) jump(label string, returns bool) {
	if _, earlier := b.jumps[label]; !earlier {
		b.jumps[label] = len(b.scope.assigned)
	}
	if !returns {
		return
	}
	b.err = b.scope.spend(b.text, b.next, len(b.text.Content))
	start := slices.IndexFunc(b.lines, func(line string) bool { return strings.EqualFold(strings.TrimSpace(line), ":"+label) })
	for _, set := range batchSetAnywhere.FindAllStringSubmatch(strings.Join(b.lines[start+1:], "\n"), -1) {
		b.scope.Forget(b.scope.powerShellName("env:" + set[1]))
	}
}
