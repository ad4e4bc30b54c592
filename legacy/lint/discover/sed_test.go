package discover

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

func sedOn(text string, args []string) (string, error) {
	var words []script.Word
	for _, arg := range args {
		words = append(words, script.Literal(arg))
	}
	return parseSedCall(words).apply(text)
}

func TestSedAgreesWithGNUs(t *testing.T) {
	const text = "mode: a+b\n  x: (1) 1/8\nmode2: {{M}} $M\n"
	for want, args := range map[string][]string{
		"mode: ipvs\n  x: (1) 1/8\nmode2: {{M}} $M\n":      {"s/^mode: .*/mode: ipvs/"},
		"mode: c\n  x: 2 1/8\nmode2: z $M\n":               {"-e", "s/a+b/c/; s,(1),2,", "--expression=s|{{M}}|z|"},
		"mode: a+b\n  x: (<1>) <1>/<8>\nmode2: {{M}} $M\n": {`/x:/ s/[0-9]\+/<&>/g`},
		"a+b=mode\n  x: (1) 1/8\n{{M}} $M=mode2\n":         {"-E", `s/^(mode|mode2): (.*)$/\2=\1/`},
		"mode: a+b\n  x: (1) 2/9&$\nmode2: {{M}} y\n":      {`s/1\/8/2\/9\&$/;s/\$M/y/`},
		"\tx: (1) 1/8\ny: 1\n":                             {`/^mode/d;s/^[[:space:]]*\(.*\)/\t\1\ny: 1/`},
	} {
		if got, err := sedOn(text, args); got != want || err != nil {
			t.Errorf("%q: got %q, %v, want %q", args, got, err, want)
		}
		if runtime.GOOS == "linux" {
			gnu := exec.Command("sed", args...)
			gnu.Stdin = strings.NewReader(text)
			if out, err := gnu.Output(); string(out) != want {
				t.Errorf("%q: sed gives %q, %v", args, out, err)
			}
		}
	}
}

func TestOtherUsesOfSedAreNotGuessed(t *testing.T) {
	for _, args := range [][]string{
		{"2d"}, {"/a/,/b/d"}, {"/a/!d"}, {"/a/a b"}, {"s/a/b/2"}, {"s/a/b/I"}, {`s/a/\U&/`}, {`s/\(a\)\1/b/`}, {"s//b/"}, {"s/a/b"},
		{"-n", "s/a/b/"}, {"-f", "edits"}, {script.Mask(script.Unknown("$EDIT"))}, {"s/" + script.Mask(script.Unknown("$A")) + "/b/"},
	} {
		if got, err := sedOn("aa\n", args); err == nil {
			t.Errorf("%q gives %q", args, got)
		}
	}
}
