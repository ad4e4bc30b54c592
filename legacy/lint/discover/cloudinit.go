package discover

import (
	"encoding/base64"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// findCloudInits adds the set-ups of the cloud-init files.
func (f *finder) findCloudInits() {
	for _, o := range f.objects {
		files, commands := o.Get("write_files"), o.Get("runcmd")
		if o.kind != "" || len(files.Items)+len(commands.Items) == 0 {
			continue
		}
		t := f.hostTracer(o.file)
		f.incidental.Insert(f.conclude(t, t.boot(o, files, commands, script.NewScope(f.variables)), o.file, "cloud-init file", Linux)...)
	}
}

// boot writes files and then runs commands, as cloud-init does.
func (t *tracer) boot(o *object, files, commands yamltree.Value, scope *script.Scope) error {
	for _, entry := range files.Items {
		path := script.Literal(entry.Get("path").Text).At(o.file.At(entry.Line))
		s := step{Command: script.Command{Words: []script.Word{path}, Scope: scope}, name: "cloud-init"}
		c := s.unfollowed()
		if text, ok := o.fileContent(entry); ok {
			c = authored(text, s.place())
		}
		t.save(s, path, entry.Get("append").Text == "true", c)
	}
	for _, command := range commands.Items {
		var err error
		if words := o.wordsIn(command); command.Kind == yamltree.List && len(words) > 0 {
			err = t.follow(script.Command{Words: words, Scope: scope})
		} else {
			err = t.read(script.ReadShell, o.file.Inner(command, "a command"), scope, -1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fileContent returns the text of an entry of write_files, unless that is compressed or kept elsewhere.
func (o *object) fileContent(entry yamltree.Value) (_ finding.Source, ok bool) {
	value := entry.Get("content")
	switch entry.Get("encoding").Text {
	case "", "text/plain":
		return o.file.Inner(value, entry.Get("path").Text), value.Kind == yamltree.Text
	case "b64", "base64":
		decoded, err := base64.StdEncoding.DecodeString(value.Text)
		value.Block = false
		return o.file.Inner(value, entry.Get("path").Text).With(string(decoded)), err == nil
	}
	return finding.Source{}, false
}
