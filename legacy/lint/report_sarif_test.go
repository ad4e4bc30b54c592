package lint

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// acceptedByCodeScanning checks what GitHub requires of every result's location.
func acceptedByCodeScanning(t *testing.T, text string) {
	t.Helper()
	var log struct {
		Runs []struct {
			Results []struct {
				Locations []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           struct{ StartLine int }
					}
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(text), &log); err != nil || len(log.Runs[0].Results) == 0 {
		t.Fatalf("no results (%v): %s", err, text)
	}
	for _, result := range log.Runs[0].Results {
		if len(result.Locations) == 0 {
			t.Fatalf("a result has no location: %s", text)
		}
		at := result.Locations[0].PhysicalLocation
		uri, err := url.Parse(at.ArtifactLocation.URI)
		if err != nil || uri.Path == "" || (uri.Scheme != "" && uri.Scheme != "file") || at.Region.StartLine < 1 {
			t.Errorf("a result is at %+v (%v)", at, err)
		}
	}
}

func TestEverySARIFResultHasAPhysicalLocation(t *testing.T) {
	t.Chdir(write(t, files{"a:b.yaml": oldHeader, "empty/notes.txt": ""}))
	for _, args := range []string{"-- --proxy-mode=ipvs", "-", "a:b.yaml", "empty", "missing.yaml", "https://example.com/proxy.yaml", "--kubeconfig=missing"} {
		t.Run(args, func(t *testing.T) {
			acceptedByCodeScanning(t, run(t, oldHeader, strings.Fields("--format=sarif "+args)...).stdout)
		})
	}
	var r report
	r.Input.Add(finding.MixedPods, finding.Place{}, "nowhere", "nothing")
	r.Input.Add(finding.MixedPods, finding.Source{Name: "the cluster", Origin: finding.APIServer}.At(3), "in a cluster", "nothing")
	var out strings.Builder
	if err := r.writeSARIF(&out); err != nil {
		t.Fatal(err)
	}
	acceptedByCodeScanning(t, out.String())
}
