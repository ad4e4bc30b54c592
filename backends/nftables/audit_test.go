//go:build linux

package nftables

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
)

func (n *node) examiner() backendtest.Examiner {
	return backendtest.Examiner{T: n.t, Host: n.host, Backend: n.table, Planner: n.planner}
}

// loseNotifications makes the next audit read everything back.
func (n *node) loseNotifications() { n.table.subscription.Do(n.table.Missed) }

// unheard runs a script of nft while the table does not listen, as during a large write of its own.
func (n *node) unheard(script string) {
	n.table.subscription.Unheard(func() int { nft(n.t, n.host, script); return 0 })
}

func (n *node) repair() { must(n.t, n.write(backend.Update{Plan: n.planner.Plan(), Full: true})) }

func TestQuickCheckNoticesThatPacketsMissTheRules(t *testing.T) {
	s := setup{family: model.IPv6}
	for script, want := range map[string]string{
		"add table ip6 other; flush table ip6 other": "^$",
		"flush ruleset": "deleted",
		"flush ruleset; add table ip6 kube-proxy":                 "replaced",
		"add table ip6 kube-proxy { flags dormant; }":             "suspended",
		"flush table ip6 kube-proxy":                              "nat-prerouting has been emptied",
		"flush chain ip6 kube-proxy nat-output":                   "^the chain nat-output has been emptied or deleted$",
		"insert rule ip6 kube-proxy nat-output accept":            "^the chain nat-output has been altered$",
		"add chain ip6 kube-proxy filter-input { policy drop ; }": "^the chain filter-input has been altered$",
	} {
		n := s.start(t, newHost(t), s.options()).sync(s.services(1, 2, 1))
		nft(t, n.host, script)
		if got := n.examiner().QuickCheck(); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
		n.repair()
		n.examiner().FindsNothing("web-1")
	}
}

func TestAuditFindsOneAlteredThing(t *testing.T) {
	s := setup{family: model.IPv4}
	const slot = "element ip kube-proxy ip-cluster-endpoints { 10.96.0.7 . tcp . 80 . 19 "
	for _, c := range []struct{ script, want string }{
		{"delete " + slot + "}", "the set ip-cluster-endpoints lacks an element for 10.96.0.7:80/TCP of shop/web-7"},
		{"delete " + slot + "}; add " + slot + ": 192.0.2.1 . 80 }", "the set ip-cluster-endpoints lacks an element for 10.96.0.7:80/TCP"},
		{"delete element ip kube-proxy exclusive-addresses { 10.96.0.7 }", "the set exclusive-addresses lacks an element for 10.96.0.7 "},
		{"flush chain ip kube-proxy ip-cluster-pick", "the chain ip-cluster-pick has been emptied"},
		{"delete rule ip kube-proxy ip-cluster-pick handle HANDLE", "the chain ip-cluster-pick has been altered"},
		{"replace rule ip kube-proxy ip-cluster-pick handle HANDLE drop", "the chain ip-cluster-pick has been altered"},
	} {
		n := s.start(t, newHost(t), s.options()).sync(s.services(1, 30, backendtest.CountFrom(1, 20)...))
		handle := regexp.MustCompile(`mod 5 .* handle (\d+)`).FindStringSubmatch(nft(t, n.host, "-a", "list chain ip kube-proxy ip-cluster-pick"))[1]
		n.unheard(strings.Replace(c.script, "HANDLE", handle, 1))
		e := n.examiner()
		for how, got := range map[string]string{"audit": e.Audit(), "second audit": e.Audit(), "inspection": e.Inspect("web-7")} {
			if !strings.HasPrefix(got, c.want) || strings.Contains(got, "\n") {
				t.Errorf("%s: the %s found %q", c.script, how, got)
			}
		}
		if got := e.Inspect("web-8"); strings.Contains(c.want, "set") && got != "" {
			t.Errorf("%s: for another Service, got %q", c.script, got)
		}
		n.repair()
		n.loseNotifications()
		e.FindsNothing("web-7")
	}
}

// The audit builds its own list of a Service's elements, so it could miss a kind of set.
func TestAuditCoversEveryElementThatIsWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEverySetup(t, func(t *testing.T, s setup) {
		for seed := range uint64(4) {
			n := s.start(t, newHost(t), backendtest.Vary(s.options(), seed))
			for step := range modeltest.Walk(seed, 20) {
				n.sync(step).auditCoversAll()
			}
		}
	})
}

func (n *node) auditCoversAll() {
	programmed := n.table.programmed
	covered := nodeAddrElements(programmed.network)
	for _, service := range n.planner.Plan().Services {
		for a := range service.SharedAddrs() {
			if el, needed := sharedElement(a); needed {
				covered = append(covered, el)
			}
		}
		for port, f := range service.Frontends() {
			covered = append(covered, programmed.expectedElements(plan.Target{Frontend: f, Port: port, Service: service})...)
		}
	}
	counts, seen := map[setID]int{}, map[element]bool{}
	for _, el := range covered {
		if !seen[el] {
			seen[el], counts[el.set] = true, counts[el.set]+1
		}
	}
	for id, set := range programmed.sets {
		if !id.filledByKernel() && counts[id] != set.count {
			n.t.Fatalf("it covers %d of %d in %s", counts[id], set.count, programmed.setName(id))
		}
	}
}

func TestAuditIsNotFooledByChanges(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEverySetup(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), backendtest.Vary(s.options(), 2)).sync(s.services(1000, 1500, 1, 2))
		var steps []model.Changes
		for step := range modeltest.Walk(2, 60) {
			steps = append(steps, step)
		}
		for len(steps) > 0 {
			found := n.examiner().AuditBeside(func() error {
				if len(steps) == 0 {
					return nil
				}
				u := n.update(steps[0])
				if steps = steps[1:]; n.write(u) != nil {
					return fmt.Errorf("cannot write, with %d steps left", len(steps))
				}
				n.loseNotifications()
				return nil
			})
			if found != "" {
				t.Fatal(found)
			}
		}
	})
}

func TestAuditReadsNothingUnlessACommitWentUnheard(t *testing.T) {
	s := setup{family: model.IPv4}
	n := s.start(t, newHost(t), s.options()).sync(s.services(1, 3000, 1))
	countLocks := func() (count int) {
		_, err := n.table.diffAll(func(step func(*plan.Plan) error) error { count++; return step(n.planner.Plan()) })
		must(t, err)
		return count
	}
	sticky := s.service(1, 2)
	sticky.Service.Affinity = time.Minute
	const idle = 2
	if n.sync(backendtest.Changes(sticky)).sync(s.services(2, 3000, 2)); countLocks() != idle {
		t.Error("it read back after our own changes, a small and a large one")
	}
	if nft(t, n.host, "add table ip other; add table ip6 kube-proxy"); countLocks() != idle || len(n.table.Alerts()) > 0 {
		t.Error("it took notice of other tables")
	}
	n.unheard("delete table ip other")
	if first, second := countLocks(), countLocks(); first < 8 || second != idle {
		t.Errorf("after an unheard commit it took %d locks, and then %d", first, second)
	}
}

func TestForeignSetWithUnknownUserdataIsNeverDecoded(t *testing.T) {
	s := setup{family: model.IPv4}
	n := s.start(t, newHost(t), s.options()).sync(s.services(1, 2, 1))
	b := newBatch(s.family, "theirs")
	b.addTable()
	b.message(unix.NFT_MSG_NEWSET, unix.NLM_F_CREATE, "add set", "odd", func() {
		b.text(unix.NFTA_SET_NAME, "odd")
		b.number(unix.NFTA_SET_ID, 1)
		b.number(unix.NFTA_SET_KEY_TYPE, 0xfffff0)
		b.number(unix.NFTA_SET_KEY_LEN, 12)
		b.bytes(unix.NFTA_SET_USERDATA, slices.Concat(userdataTLV(userdataKeyTypeof, exprUserdata(0xee, 1)), []byte{0xf0, 0xff, 1}))
	})
	b.addChain(chain{name: "odd"})
	must(t, s.start(t, n.host, s.options()).table.conn.commit(b))

	n.sync(s.services(1, 3, 2)).examiner().FindsNothing()
	n.repair()
	if objects, err := n.table.conn.inventory(s.family); err != nil || slices.ContainsFunc(objects, func(o object) bool { return o.name == "odd" }) {
		t.Errorf("it takes the other table's objects for its own: %v, %v", objects, err)
	}
}

func TestRefusalsThatOverflowTheSocketSpoilNoLaterWrite(t *testing.T) {
	s := setup{family: model.IPv4}
	n := s.start(t, newHost(t), s.options()).sync(s.services(1, 2, 1))
	const messages = 5000
	good, bad := n.table.batch(), n.table.batch()
	for i := range messages {
		good.addChain(chain{name: fmt.Sprint("chain-", i%10)})
		bad.deleteChain("missing")
	}
	must(t, n.table.conn.commit(good))
	batchErrs, err := n.table.conn.send(bad, 0, messages, batchEnd)
	if err != nil || len(batchErrs) == 0 || len(batchErrs) == messages {
		t.Fatalf("got %d of %d refusals, and %v", len(batchErrs), messages, err)
	}
	n.sync(s.services(1, 3, 2)).repair()
	s.requireSameAsFreshStart(n, s.options(), s.services(1, 3, 2))
}
