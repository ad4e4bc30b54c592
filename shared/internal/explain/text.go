package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// maxInLine is how many items of a list the text shows.
const maxInLine = 10

// JSON is the answer for programs.
func (a Answer) JSON() ([]byte, error) { return PrintableJSON(a) }

// PrintableJSON encodes a value, and escapes all that a terminal might act on.
func PrintableJSON[T any](value T) ([]byte, error) {
	text, err := json.MarshalIndent(value, "", "  ")
	var out []byte
	for _, r := range string(text) {
		if r == '\n' || unicode.IsPrint(r) {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return append(out, '\n'), err
}

// Printable escapes the characters that would move a cursor, or start a line.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// page is text in which nothing from an object can pass for a line of ours.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

// Text is for people, and may change.
func (a Answer) Text() string {
	var p page
	title := a.Subject
	if a.From.IsValid() {
		title += " from " + a.From.String()
	}
	if a.Service != "" && a.Service != a.Subject {
		title += " is " + a.Service
	}
	p.line("%s, on node %s with %s", title, a.Node, a.Mode)
	for i, f := range a.Frontends.First {
		p.frontend(f)
		if rest := a.Frontends.First[i+1:]; len(rest) == 0 || !f.sharesPort(rest[0]) {
			p.endpoints(f, a.Frontends.First[:i+1])
		}
	}
	p.more(a.Frontends.Count-len(a.Frontends.First), "frontends; ask about one by its address")
	p.pods(a.Pods)
	p.sentences("problem:", a.Problems)
	p.sentences("note:", a.Notes)
	for _, k := range a.Kernel {
		p.kernel(k)
	}
	return p.String()
}

func (f Frontend) sharesPort(o Frontend) bool {
	return f.Family == o.Family && f.Protocol == o.Protocol && f.PortName == o.PortName && (f.Kind == healthCheck) == (o.Kind == healthCheck)
}

func (p *page) frontend(f Frontend) {
	at := fmt.Sprintf("%d/%s on %s", f.Port, f.Protocol, listed(f.NodeAddresses))
	if f.Address.IsValid() {
		at = fmt.Sprintf("%s/%s", netip.AddrPortFrom(f.Address, f.Port), f.Protocol)
	}
	if f.Unassigned {
		at = fmt.Sprintf("%d/%s on an %s address that is yet to be assigned", f.Port, f.Protocol, f.Family)
	}
	if f.PortName != "" {
		at += ", port " + f.PortName
	}
	if f.AffinitySeconds > 0 {
		at += fmt.Sprint(", affinity for ", time.Duration(f.AffinitySeconds)*time.Second)
	}
	if f.SourceRanges.Count > 0 {
		at += ", only from " + listed(f.SourceRanges)
	}
	if f.Kind != noFrontend {
		p.line("%s %s", f.Kind, at)
	}
	var clients []string
	for i, r := range f.Routes {
		if r.ClientWhy != "" {
			p.line("  the client counts as %s: %s", r.Client, r.ClientWhy)
		}
		clients = append(clients, r.Client)
		if i+1 == len(f.Routes) || r.ClientWhy != "" || f.Routes[i+1].fate() != r.fate() {
			p.line("  %s: %s", strings.Join(clients, ", "), r.fate())
			clients = nil
		}
	}
}

func (r Route) fate() string {
	if r.Endpoints == nil || (r.Outcome != forwarded && r.Outcome != relayed) {
		return fmt.Sprintf("%s (%s)", r.Outcome, r.Why)
	}
	source := "not masqueraded"
	if r.Masqueraded {
		source = "masqueraded"
	}
	if r.MasqueradeExcept.Count > 0 {
		source += " except to " + listed(r.MasqueradeExcept)
	}
	return fmt.Sprintf("%s to the %s endpoints, %s (%s)", r.Outcome, r.Endpoints.List, source, r.Why)
}

// endpoints gives once each list that the frontends of one port use.
func (p *page) endpoints(last Frontend, frontends []Frontend) {
	var lists []*Endpoints
	for _, f := range frontends {
		for _, r := range f.Routes {
			same := func(e *Endpoints) bool { return reflect.DeepEqual(e, r.Endpoints) }
			if f.sharesPort(last) && r.Endpoints != nil && !slices.ContainsFunc(lists, same) {
				lists = append(lists, r.Endpoints)
			}
		}
	}
	for _, e := range lists {
		p.line("%s endpoints: %s", e.List, listed(e.Chosen))
		p.balancing(e)
		for _, group := range e.LeftOut {
			p.line("  without %s: %s", listed(group.Endpoints), group.Why)
		}
	}
}

func (p *page) pods(all Some[Pod]) {
	shown := all.First[:min(len(all.First), maxInLine)]
	for _, pod := range shown {
		switch {
		case pod.Name == "":
			p.line("%s is on %s", pod.Address, pod.Node)
		case pod.Node == "":
			p.line("%s is the pod %s", pod.Address, pod.Name)
		default:
			p.line("%s is the pod %s on %s", pod.Address, pod.Name, pod.Node)
		}
	}
	p.more(all.Count-len(shown), "pods")
}

func (p *page) kernel(k Kernel) {
	state := map[State]string{Holds: "holds these rules", Differs: "DIFFERS", Behind: "IS BEHIND", Unknown: "not read"}[k.State]
	p.line("kernel, %s: %s", k.Family, strings.TrimSuffix(cmp.Or(state, string(k.State))+": "+k.Why, ": "))
	p.sentences(" ", k.Differences)
	if k.LastError != "" {
		p.line("  last error, at %s: %s", k.LastErrorTime.UTC().Format(time.RFC3339), k.LastError)
	}
}

func (p *page) sentences(label string, s Some[string]) {
	for _, text := range s.First {
		p.line("%s %s", label, text)
	}
	p.more(s.Count-len(s.First), "like these")
}

func (p *page) more(count int, what string) {
	if count > 0 {
		p.line("and %d more %s", count, what)
	}
}

func listed[T any](s Some[T]) string {
	var items []string
	for _, item := range s.First[:min(len(s.First), maxInLine)] {
		items = append(items, fmt.Sprint(item))
	}
	if more := s.Count - len(items); more > 0 {
		items = append(items, fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(strings.Join(items, " "), "none")
}
