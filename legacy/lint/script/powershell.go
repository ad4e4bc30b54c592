package script

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// ReadPowerShell visits the commands of a PowerShell script, in every block. It
// knows strings, variables, arrays, + and -join, Invoke-Expression and
// Start-Process. Any other expression is unknown.
func ReadPowerShell(text finding.Source, scope *Scope, visit Visit) error {
	if err := scope.checkSize(text); err != nil {
		return err
	}
	err := (&powerShell{text: text, scope: scope, visit: visit}).read(text.Content, 1)
	return cmp.Or(err, scope.spend(text, 0, 0))
}

type powerShell struct {
	text  finding.Source
	scope *Scope
	visit Visit
	depth int
}

// typographic replaces the curly quotes and no-break spaces that editors insert, which
// PowerShell reads as the plain ones.
var typographic = strings.NewReplacer("\u201c", `"`, "\u201d", `"`, "\u2018", "'", "\u2019", "'", "\u00a0", " ")

func (ps *powerShell) read(source string, line int) error {
	tokens, err := tokenize(ps.text, typographic.Replace(source), line)
	for err == nil && len(tokens) > 0 {
		tokens, err = ps.block(tokens)
	}
	return err
}

// block reads statements up to a closing brace, and returns the tokens after it.
func (ps *powerShell) block(tokens []token) (rest []token, err error) {
	if ps.depth++; ps.depth > maxNested {
		return nil, tooDeep(ps.text, tokens[0].line)
	}
	defer func() { ps.depth-- }()
	for err == nil && len(tokens) > 0 {
		var statement []token
		var end string
		statement, end, tokens = nextStatement(tokens)
		if err = ps.statement(statement); err != nil || end == "}" {
			break
		}
		if end == "{" && len(tokens) > 0 {
			ps.scope.branch(func() { tokens, err = ps.block(tokens) })
		}
	}
	return tokens, err
}

// nextStatement splits off the first statement. A line that ends in a comma or an operator
// continues on the next.
func nextStatement(tokens []token) (statement []token, end string, rest []token) {
	for i, t := range tokens {
		switch {
		case t.text == "\n" && len(statement) > 0 && slices.Contains([]string{",", "+", "=", "+="}, statement[len(statement)-1].text):
		case slices.Contains([]string{"\n", ";", "|", "{", "}"}, t.text):
			return statement, t.text, tokens[i+1:]
		default:
			statement = append(statement, t)
		}
	}
	return statement, "", nil
}

func (ps *powerShell) statement(tokens []token) error {
	if len(tokens) == 0 {
		return nil
	}
	if err := ps.scope.spend(ps.text, tokens[0].line, stepCost); err != nil {
		return err
	}
	ps.forgetChanged(tokens)
	switch first := strings.ToLower(tokens[0].text); {
	case len(tokens) > 2 && (tokens[1].text == "=" || tokens[1].text == "+="):
		ps.assign(tokens[0], tokens[1].text == "+=", tokens[2:])
		return nil
	case first == "." && len(tokens) > 1 && strings.Contains(strings.ToLower(tokens[1].text), ".ps1"):
		return ps.command(tokens) // with the dot, since that script shares the variables
	case first == "&" || first == ".":
		return ps.command(tokens[1:])
	case (first == "invoke-expression" || first == "iex") && len(tokens) > 1:
		last := tokens[len(tokens)-1]
		source := joined(ps.argument(last), " ").String()
		if err := ps.scope.spend(ps.text, last.line, len(source)); err != nil {
			return err
		}
		return ps.read(source, last.line)
	case first == "start-process":
		return ps.startProcess(tokens[1:])
	case startsWithAny(first, expressionStarts+"["):
		return ps.expressionOutput(tokens)
	}
	return ps.command(tokens)
}

var writingCall = regexp.MustCompile(`(?i)^\[[\w.]*File\]::((?:Write|Append)All\w+)\(\s*([^,]+),`)

// expressionOutput visits the file that an expression writes, if there is one. An expression runs no program.
func (ps *powerShell) expressionOutput(tokens []token) error {
	line := tokens[0].line
	if call := writingCall.FindStringSubmatch(tokens[0].text); call != nil {
		return ps.command([]token{{call[1], line}, {strings.TrimSpace(call[2]), line}})
	}
	if i := slices.IndexFunc(tokens, func(t token) bool { return redirect.MatchString(t.text) }); i >= 0 {
		return ps.command(append([]token{{Compound, line}}, tokens[i:]...))
	}
	return nil
}

var (
	changingCall = regexp.MustCompile(`(?i)\$([\w:]+)(?:\.(?:add|append|clear|insert|remove|set)\w*\(|\+\+$|--$)`)
	element      = regexp.MustCompile(`^\$([\w:]+)[.\[]`)
)

// forgetChanged makes unknown any variable that the statement modifies in place, as $a.Add(...) does.
func (ps *powerShell) forgetChanged(tokens []token) {
	for i, t := range tokens {
		match := changingCall.FindStringSubmatch(t.text)
		if i+1 < len(tokens) && (tokens[i+1].text == "=" || tokens[i+1].text == "+=") {
			match = element.FindStringSubmatch(t.text)
		}
		if match != nil {
			ps.scope.Forget(ps.scope.powerShellName(match[1]))
		}
	}
}

func (ps *powerShell) assign(variable token, appends bool, expression []token) {
	_, name, _ := strings.Cut(variable.text, "$")
	if appends {
		expression = append([]token{{"$" + name, variable.line}, {"+", variable.line}}, expression...)
	}
	if value, known := ps.expression(expression); known {
		ps.scope.Set(ps.scope.powerShellName(name), value...)
	} else {
		ps.scope.Forget(ps.scope.powerShellName(name))
	}
}

func (c *Command) redirectPowerShell(operator string, target Word) {
	if startsWithAny(operator, "2*") {
		c.Log = target.String()
	}
	if startsWithAny(operator, "1*>") {
		c.Stdout = &Stream{Path: &target, Append: strings.HasSuffix(operator, ">>")}
	}
}

func (ps *powerShell) command(tokens []token) error {
	c := Command{Dialect: PowerShell, Scope: ps.scope}
	for i := 0; i < len(tokens); i++ {
		switch text := tokens[i].text; {
		case text == "," || text == "&" || text == "--%" || strings.Contains(redirect.FindString(text), "&"):
		case redirect.MatchString(text):
			if i++; i < len(tokens) {
				c.redirectPowerShell(text, joined(ps.argument(tokens[i]), " "))
			}
		default:
			c.Words = append(c.Words, flattened(ps.argument(tokens[i]))...)
		}
	}
	if len(c.Words) == 0 {
		return nil
	}
	return ps.visit(c)
}

// startProcess reads a Start-Process call. PowerShell joins the arguments with spaces, and the
// program splits them again.
func (ps *powerShell) startProcess(tokens []token) error {
	values, positional := map[string][]Word{}, []string{"-filepath", "-argumentlist"}
	parameter := ""
	for i, t := range tokens {
		switch name := strings.ToLower(t.text); {
		case slices.Contains([]string{"-nonewwindow", "-wait", "-passthru"}, name):
		case strings.HasPrefix(name, "-"):
			parameter = strings.Replace(name, "-args", "-argumentlist", 1)
		case name != ",":
			if parameter == "" && len(positional) > 0 {
				parameter, positional = positional[0], positional[1:]
			}
			values[parameter] = append(values[parameter], flattened(ps.argument(t))...)
			if i+1 < len(tokens) && tokens[i+1].text != "," {
				parameter = ""
			}
		}
	}
	if len(values["-filepath"]) != 1 {
		return nil
	}
	s := splitter{words: values["-filepath"]}
	for _, w := range values["-argumentlist"] {
		s.place = w.Place
		s.split(w)
		s.end()
	}
	return ps.visit(Command{Words: s.words, Dialect: PowerShell, Scope: ps.scope})
}
