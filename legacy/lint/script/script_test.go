package script

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

type reader func(finding.Source, *Scope, Visit) error

// readUnit takes a unit, and after a line of "=====" its environment file.
func readUnit(text finding.Source, scope *Scope, visit Visit) error {
	own, environment, _ := strings.Cut(text.Content, "\n=====\n")
	unit, err := ReadUnit(scope, text.With("[Service]\n"+own))
	if err == nil {
		err = unit.SetEnvironment(scope)
	}
	if err == nil {
		err = ReadEnvironmentFile(text.With(environment), scope)
	}
	if err != nil {
		return err
	}
	return unit.Visit(scope, true, visit)
}

func readArgs(text finding.Source, scope *Scope, visit Visit) error {
	words, err := ReadArgs(text, scope)
	if err != nil {
		return err
	}
	return visit(Command{Words: append([]Word{Literal("p")}, words...)})
}

// argsOf returns the arguments of each run of the program p.
func argsOf(read reader, content string) (args []Word, err error) {
	err = read(finding.Source{Name: "f", Content: content}, NewScope(map[string]string{"GIVEN": "g"}), func(c Command) error {
		if c.Words[0].Base() == "p" {
			args = append(args, c.Words[1:]...)
		}
		return nil
	})
	return args, err
}

// shown has a bar between words, and brackets around what is unknown.
func shown(words []Word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		for _, p := range w.Parts {
			texts[i] += map[bool]string{false: p.Text, true: "<" + p.Text + ">"}[p.Unknown]
		}
	}
	return strings.Join(texts, "|")
}

// knownToBash holds scripts whose result depends on nothing outside them.
var knownToBash = map[string]string{
	`p a\ b 'c $d' "e \$f \g" ""  # h`:                       `a b|c $d|e $f \g|`,
	"p a\\\nb \\\n c 2>&1":                                   "ab|c",
	`A="x  y"; B=; p $A "$A" z$A$B $B "$B"`:                  "x|y|x  y|zx|y|",
	`export A=1; A+=2; readonly B=${A}3; p "${B:-4}"`:        "123",
	`A=; p ${A:-x}`:                                          "x",
	`a=(1 "2 3"); a+=(4); p "${a[@]}" "${a[*]}" $a`:          "1|2 3|4|1 2 3 4|1",
	`a=(); p "${a[@]}" x`:                                    "x",
	`f() { p "$@" "$2" $3; }; g() { f x "y z"; p $1; }; g 1`: "x|y z|y z|1",
	`A=1; A=2 true; p $A`:                                    "1",
	`if true; then A=1; p $A; fi`:                            "1",
	"exec 2>/dev/null; p a \\\n# b \\\n c; true":             "a",
	"p a # b \\\np c":                                        "a|c",
	"p a \\\n `# b` \\\n c '\n# d \\\n'":                     "a|c|\n# d \\\n",
	`true && A=1 && p $A`:                                    "1",
	`true && { p x | cat; }`:                                 "x",
}

var cases = []struct {
	read    reader
	scripts map[string]string
}{
	{ReadShell, knownToBash},
	{ReadShell, map[string]string{
		`p $A "x${B}y" $(date) ${C:-d} $GIVEN`:               "<$A>|x<${B}>y|<$(date)>|<${C:-d}>|g",
		`A=1; if x; then A=2; fi; p $A`:                      "<$A>",
		`A=1; x || A=2; p $A`:                                "<$A>",
		`A=1; B=1; read A; for B in 2; do :; done; p $A $B`:  "<$A>|<$B>",
		`A=abc; p ${A#a} ${#A}`:                              "<${A#a}>|<${#A}>",
		`N=$(hostname); F="-a=$N -b"; p $F`:                  "-a=<$N>|-b",
		`A=1; export $(cat f); p $A`:                         "<$A>",
		`A=1; B=2; declare -x "A=3"; p $A $B`:                "<$A>|2",
		`A=(); B=1; mapfile -t A <f; printf -v B x; p $A $B`: "<$A>|<$B>",
		`A=1; f() { local A=2; B=3; p $A; }; f; p $A $B`:     "2|<$A>|3",
		`A=~/a; p $A ~/b "~/c" -d=~/e`:                       "<$HOME>/a|<$HOME>/b|~/c|-d=~/e",
		`time p x`:                                           "x",
		`GIVEN=other; p $GIVEN`:                              "g",
		`f() { f; p x; }; f`:                                 "x",
		`f() { p x; }`:                                       "",
		`case $1 in a) p x;; *) p y;; esac`:                  "x|y",
		"cat <<EOF\np x\nEOF\n":                              "",
		"p 'x":                                               "f:1: it is not valid shell: reached EOF without closing quote `'`",
	}},
	{readArgs, map[string]string{
		"-a=C:\\k\n# no\n\n  -b 'c d' \\\n-e=${F}/g": `-a=C:\k|-b|c d|-e=<${F}>/g`,
		"-a\n-b='": "f:2: it is not a line of flags, as a shell would read them; check its quotes",
	}},
	{readUnit, map[string]string{
		"ExecStart=/p a \\\n# no\n  \"b c\" 'd' e\\sf $$ %% %H":                                                        "a|b c|d|e f|$|%|<%H>",
		"ExecStart=/p a\nExecStart=\nExecStart = -@/p zero b\n[Unit]\nExecStart=/p c":                                  "b",
		"Environment=\"A=x y\" B=z\nExecStart=/p $A ${A} -$B -${B} $C ${C}":                                            "x|y|x y|-$B|-z|",
		"Environment=A=1\nExecStart=/p $A $B ${C} ${D}\n=====\n; no\nA = 2 \nB=\"'x y' \\\nz\"\nC=a'b'\\\nc\nD='$A\n'": "2|x y|z|a'b'c|$A\n",
		"ExecStart=/p \\\n'a":     "f:3: a quote is not closed",
		"\n=====\n\nA=\"x\nB=y\n": "f:2: a quote is not closed",
	}},
	{ReadBatch, map[string]string{
		"@echo off\nrem p no\n:: p no\nSET a=x y\nset \"B=z\" \n@C:\\k\\p %A% \"%a%\" -b=%b% %given% 5%%":                   "x|y|x y|-b=z|g|5%",
		"set A=1\np %N% %~dp0c %A:~0,1% %1 !A!":                                                                             "<%N%>|<%~dp0>c|<%A:~0,1%>|<%1>|!A!",
		"p a ^\n  b^\nc \"d & e\" f^&g >log 2>&1 & p h && p i":                                                              "a|bc|d & e|f&g|h|i",
		"p a ^\nrem b\np c ^ \n d":                                                                                          "a|rem|b|c",
		"set A=1\nset B=1\nset C=1\nset /p A=<f\nif exist \"a b\" set B=2\nfor /f %%i in ('x') do set C=%%i\np %A% %B% %C%": "<%A%>|<%B%>|<%C%>",
		"set A=1\nif \"%X%\"==\"y\" (\n set A=2\n p %A%\n) else (p b)\np %A%":                                               "1|b|<%A%>",
		"setlocal EnableDelayedExpansion\nset A=1\n(\nset A=2\np %A% !A!\n)":                                                "1|2",
		"set A=1\nset B=1\nif defined X goto run\nset A=2\n:run\np %A% %B%":                                                 "<%A%>|1",
		"set A=1\ncall :pick\np %A%\ngoto :eof\n:pick\nset A=2":                                                             "<%A%>",
		"start \"a title\" /b /d C:\\k p a\nstart p -b":                                                                     "a|-b",
		`p "C:\a b\\" c\"d ""`: `C:\a b\|c"d|`,
	}},
	{ReadPowerShell, map[string]string{
		"p a `\n# b `\n c\np d ` \n e":                                                           "a|d",
		"<# p no #>\n& 'C:\\k\\p' a,b `\n -c=\"d `$e\" 'it''s' 2>&1 > log # f":                   "a,b|-c=d $e|it's",
		`$a = "x"; [string]$B="$A-y"; p $b ${a}z $env:GIVEN $env:N $true`:                        "x-y|xz|g|<$env:N>|true",
		"$a = @(\n'x' # one\n\"y\"\n)\n$a += 'z'\np @a $a":                                       "x|y|z|x|y|z",
		"$a = @('x')\n$a += 'y'\n$b = 'x'\n$b += 'y'\np $a $b":                                   "x|y|xy",
		"$a = 'x',\n 'y'\n$c = 'p' + ' ' + ($a -join ' ')\nInvoke-Expression $c":                 "x|y",
		`$v = (Get-Content f).Trim(); p -v=$v "-w=$($v.Name)" (x) $v.y`:                          "-v=<$v>|-w=<$($v.Name)>|<$((x))>|<$($v.y)>",
		`$a = @('x'); $b = $a; $c = $a; $a[0] = 'y'; [void]$b.Add('y'); p $a $b $c`:              "<$a>|<$b>|x",
		`$a = 1; if ($x) { $a = 2; p $a } else { }; p $a`:                                        "2|<$a>",
		`Start-Process -NoNewWindow -FilePath C:\p -ArgumentList "a b", 'c' -WindowStyle Hidden`: "a|b|c",
		"$h = @\"\np no\n\"@\n'p' | x; p \u201cy z\u201d":                                        "y z",
		"\np \"x": "f:2: it is not valid PowerShell: a quote or a bracket has no partner",
	}},
}

func TestScripts(t *testing.T) {
	for _, c := range cases {
		for content, want := range c.scripts {
			args, err := argsOf(c.read, content)
			if got := shown(args); (err == nil && got != want) || (err != nil && err.Error() != want) {
				t.Errorf("%s\ngot  %q, %v\nwant %q", content, got, err, want)
			}
		}
	}
}

func TestBashAgrees(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no bash to compare with")
	}
	for content, want := range knownToBash {
		out, err := exec.Command("bash", "-c", "p() { printf '|%s' \"$@\"; }\n"+content).Output()
		if string(out) != "|"+want || err != nil {
			t.Errorf("%s\ngot  %q, %v\nwant %q", content, out, err, want)
		}
	}
}

func TestWordsKeepTheirLines(t *testing.T) {
	for want, c := range map[string]struct {
		read    reader
		content string
	}{
		"[2 3 1]": {ReadShell, "A=c\np a \\\n b $A"},
		"[2 4 2]": {readUnit, "ExecStart=/p a \\\n#\n b $A\n=====\n\nA=c"},
		"[4 5 2]": {ReadPowerShell, "$c = @(\n'c'\n)\np a `\n b $c"},
	} {
		args, err := argsOf(c.read, c.content)
		var lines []int
		for _, w := range args {
			lines = append(lines, w.Place.Line)
		}
		if fmt.Sprint(lines) != want || err != nil {
			t.Errorf("%q: got %v, %v, want %s", c.content, lines, err, want)
		}
	}
}

func TestExpand(t *testing.T) {
	const source = "a$(GIVEN)$$(GIVEN) $(B) $x $("
	e := Expand(source, NewScope(map[string]string{"GIVEN": "12"}))
	if got, want := shown([]Word{e.Word}), "a12$(GIVEN) <$(B)> $x $("; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if at, clean := e.Source(3); at != len("a$(GIVEN)") || !clean {
		t.Errorf("after the variable: got %d, %t", at, clean)
	}
	if _, clean := e.Source(2); clean {
		t.Error("the middle of a value has a place in the source")
	}
}

// fuzz checks that a reader ends, and that what it reads can be written and read again.
func fuzz(f *testing.F, read reader, again func(args []Word) string) {
	for _, c := range cases {
		for content := range c.scripts {
			f.Add(content)
		}
	}
	f.Fuzz(func(t *testing.T, content string) {
		args, err := argsOf(read, content)
		odd := func(w Word) bool {
			return !w.Known() || !utf8.ValidString(w.String()) || strings.ContainsFunc(w.String(), func(r rune) bool { return r != '\n' && (r > unicode.MaxASCII || !unicode.IsPrint(r)) })
		}
		if err != nil || again == nil || slices.ContainsFunc(args, odd) || len(shown(args)) > maxNested {
			return
		}
		if reread, err := argsOf(read, again(args)); err != nil || shown(reread) != shown(args) {
			t.Errorf("%q gives %q, which is written as %q and read as %q, %v", content, shown(args), again(args), shown(reread), err)
		}
	})
}

func calling(d Dialect, prefix string) func([]Word) string {
	return func(args []Word) string { return prefix + d.Line(append([]Word{Literal("p")}, args...)) }
}

func FuzzShell(f *testing.F)      { fuzz(f, ReadShell, calling(Shell, "")) }
func FuzzUnit(f *testing.F)       { fuzz(f, readUnit, calling(Systemd, "ExecStart=")) }
func FuzzPowerShell(f *testing.F) { fuzz(f, ReadPowerShell, calling(PowerShell, "")) }
func FuzzArgs(f *testing.F)       { fuzz(f, readArgs, nil) }
func FuzzBatch(f *testing.F)      { fuzz(f, ReadBatch, nil) }

func TestHereDocumentsAreWhatBashMakesOfThem(t *testing.T) {
	for content, want := range map[string]string{
		"A='x  y'; cat <<E\n$A \\$A \"\\\" ~/b\nc \\\\\nd \\\ne\nE\n": "x  y $A \"\\\" ~/b\nc \\\nd e\n",
		"A=1; cat <<'E'\n$A \\\nb \\\\\nE\n":                          "$A \\\nb \\\\\n",
		"cat <<-E\n\t\ta:\n\t  b\n\tE\n":                              "a:\n  b\n",
		"cat <<< 'a b'":                                               "a b\n",
	} {
		var got string
		err := ReadShell(finding.Source{Content: content}, NewScope(nil), func(c Command) error {
			got = Mask(*c.Stdin.Text)
			return nil
		})
		if got != want || err != nil {
			t.Errorf("%q: got %q, %v, want %q", content, got, err, want)
		}
		if out, err := exec.Command("bash", "-c", content).Output(); !errors.Is(err, exec.ErrNotFound) && string(out) != want {
			t.Errorf("%q: bash gives %q, %v", content, out, err)
		}
	}
}
