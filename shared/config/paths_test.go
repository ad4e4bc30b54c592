package config

import (
	"slices"
	"strings"
	"testing"
)

func TestManifestsTakeOnePathOrSeveral(t *testing.T) {
	for _, c := range []struct {
		field      string
		args, want []string
		written    string
	}{
		{`""`, nil, nil, `""`},
		{"a, b", nil, []string{"a, b"}, "a, b"},
		{"[a, b]", nil, []string{"a", "b"}, "[a, b]"},
		{"[a, b]", []string{"--manifests=c,d", "--manifests", "e"}, []string{"c,d", "e"}, "['c,d', e]"},
		{"a", []string{"--manifests=b", "--manifests="}, nil, `""`},
	} {
		r := Reader{Kind: NFTablesKind, ReadFile: func(string) ([]byte, error) {
			return []byte("apiVersion: " + APIVersion + "\nkind: " + NFTablesKind + "\nmanifests: " + c.field), nil
		}}
		got, err := r.Parse(append(c.args, "--config=file", "--node-name=n"))
		if err != nil {
			t.Fatal(err)
		}
		if text, err := r.Format(got); err != nil || !slices.Equal(got.Manifests, c.want) || !strings.Contains(string(text), "\nmanifests: "+c.written+"\n") {
			t.Errorf("%+v: got %q and %v, written as:\n%s", c, got.Manifests, err, text)
		}
	}
}
