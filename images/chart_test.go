//go:build linux

package images

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

const server = "https://192.0.2.10:6443"

func run(t *testing.T, tool, stdin string, args ...string) (string, error) {
	path, err := testbed.Tool(tool)
	testbed.Require(t, err)
	cmd := exec.Command(path, args...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), []string{"HOME=" + t.TempDir()}
	said, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, said)
	}
	return string(said), nil
}

func render(t *testing.T, values string) (string, error) {
	return run(t, "helm", values, "template", "kube-proxy", "chart", "--namespace=kube-system", "--set=apiServer="+server, "--values=-")
}

// install is what some objects come to, whichever tool has written them.
type install struct {
	Account   corev1.ServiceAccount
	Binding   rbacv1.ClusterRoleBinding
	DaemonSet appsv1.DaemonSet
	Config    string   // every setting, as the proxy reads the file
	Others    []string // the kinds of the other objects
}

func installOf(t *testing.T, kind, objects string) (in install) {
	t.Helper()
	configMaps := map[string]map[string]string{}
	for document := range strings.SplitSeq(objects, "\n---\n") {
		var err error
		switch text := []byte(document); decode[metav1.TypeMeta](text).Kind {
		case "ServiceAccount":
			err = yaml.UnmarshalStrict(text, &in.Account)
		case "ClusterRoleBinding":
			err = yaml.UnmarshalStrict(text, &in.Binding)
		case "DaemonSet":
			err = yaml.UnmarshalStrict(text, &in.DaemonSet)
		case "ConfigMap":
			configMaps[decode[corev1.ConfigMap](text).Name] = decode[corev1.ConfigMap](text).Data
		default:
			in.Others = append(in.Others, decode[metav1.TypeMeta](text).Kind)
		}
		if err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
	}
	pod := &in.DaemonSet.Spec.Template.Spec
	in.Config = settingsOf(t, kind, configMaps[pod.Volumes[0].ConfigMap.Name]["config.yaml"])
	pod.Volumes[0].ConfigMap.Name = ""
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			resolve(&containers[i])
		}
	}
	return in
}

// resolve fills in what the folders leave to the API server and to the user's overlay.
func resolve(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = corev1.PullIfNotPresent
	}
	for i, variable := range c.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.ConfigMapKeyRef != nil {
			c.Env[i] = corev1.EnvVar{Name: variable.Name, Value: server}
		}
	}
	slices.SortFunc(c.Env, func(a, b corev1.EnvVar) int { return strings.Compare(a.Name, b.Name) })
}

func settingsOf(t *testing.T, kind, file string) string {
	t.Helper()
	reader := config.Reader{Kind: kind, ReadFile: func(string) ([]byte, error) { return []byte(file), nil }}
	settings, err := reader.Parse([]string{"--config=config.yaml", "--node-name=a"})
	if err != nil {
		t.Fatalf("%v:\n%s", err, file)
	}
	return string(must(reader.Format(settings)))
}

func TestChartEqualsTheFolders(t *testing.T) {
	for backend, kind := range kinds {
		folder, chart := installOf(t, kind, must(run(t, "kubectl", "", "kustomize", backend))), installOf(t, kind, must(render(t, "backend: "+backend)))
		if diff := cmp.Diff(folder, chart); diff != "" {
			t.Errorf("%s (- the folder, + the chart):\n%s", backend, diff)
		}
	}
	if said, err := run(t, "helm", "", "lint", "--strict", "chart", "--set=apiServer="+server); err != nil {
		t.Error(said, err)
	}
}

// Every setting passes through the chart as it is, whatever Helm's YAML makes of it.
func TestChartTakesEverySetting(t *testing.T) {
	for backend, kind := range kinds {
		reader, settings := config.Reader{Kind: kind}, config.Default()
		settings.DetectLocal, settings.Conntrack.Min, settings.WinKernel.NetworkName = config.NodeCIDR, 1<<24, "010"
		file := string(must(reader.Format(settings)))
		values := "backend: " + backend + "\nconfig:\n"
		for line := range strings.Lines(file) {
			if field, _, _ := strings.Cut(line, ":"); !slices.Contains([]string{"apiVersion", "kind", "kubeconfig", "apiServer", "manifests", "nodeName", "nodeIPs"}, field) {
				values += "  " + line
			}
		}
		if diff := cmp.Diff(settingsOf(t, kind, file), installOf(t, kind, must(render(t, values))).Config); diff != "" {
			t.Errorf("%s:\n%s", backend, diff)
		}
	}
}

func TestChartRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"backend: ebpf":                                                   "backend",
		"tolerationz: []":                                                 "tolerationz",
		"config: {clusterCIDR: [10.0.0.0/8]}":                             "clusterCIDR",
		"config: {clusterCIDRs: 10.0.0.0/8}":                              "clusterCIDRs",
		"config: {nodePortAddresses: [primery]}":                          "primery",
		"config: {masqueradeBit: 32}":                                     "masqueradeBit",
		"config: {syncPeriod: 30}":                                        "syncPeriod",
		"config: {detectLocal: nodecidr}":                                 "NodeCIDR",
		"config: {ipvsScheduler: lc}":                                     "ipvsScheduler",
		"config: {nodeName: a}":                                           "nodeName",
		"{config: {metricsAddress: off}, monitoring: {podMonitor: true}}": "Prometheus cannot reach",
	} {
		if _, err := render(t, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", values, err, want)
		}
	}
	if _, err := run(t, "helm", "", "template", "chart"); err == nil || !strings.Contains(err.Error(), "Set apiServer") {
		t.Errorf("with no API server: %v", err)
	}
}

func TestChartsValues(t *testing.T) {
	objects := must(render(t, `
image: {repository: "registry.example/p", tag: v1, digest: "sha256:00"}
config: {healthAddress: "[::1]:9"}
nodeSelector: {pool: a}
labelledNodesOnly: true
tolerations: []
resources: {limits: {memory: 1Gi}}
monitoring: {podMonitor: true, alerts: true}`))
	in := installOf(t, config.NFTablesKind, objects)
	pod := in.DaemonSet.Spec.Template.Spec
	proxy := pod.Containers[0]
	got := fmt.Sprintln(proxy.Image, proxy.ReadinessProbe.HTTPGet.Host, proxy.LivenessProbe.HTTPGet.Port.IntVal, proxy.Ports[0].ContainerPort,
		pod.NodeSelector, len(pod.Tolerations), proxy.Resources.Limits.Memory(), in.Others)
	const want = "registry.example/p:v1@sha256:00 ::1 9 10249 " +
		"map[kube-proxy.kubeproxy.github.io/modern:true kubernetes.io/os:linux pool:a] 0 1Gi [PodMonitor PrometheusRule]\n"
	if got != want || !strings.Contains(in.Config, "metricsAddress: 0.0.0.0:10249") || !strings.Contains(objects, "{{ $labels.instance }}") {
		t.Errorf("got  %swant %sfrom\n%s", got, want, objects)
	}
	if off := installOf(t, config.NFTablesKind, must(render(t, "config: {healthAddress: off}"))); off.DaemonSet.Spec.Template.Spec.Containers[0].LivenessProbe != nil {
		t.Error("a proxy with no health port has a probe, which would restart it for ever")
	}
}

func TestChartTakesTheLintsValues(t *testing.T) {
	_, err := testbed.Tool("helm")
	testbed.Require(t, err)
	proxy := testbed.Executable()
	if proxy == "" {
		proxy = filepath.Join(t.TempDir(), "kube-proxy")
		must(exec.Command("go", "build", "-o", proxy, "../cmd/kube-proxy").Output())
	}
	const deployments = "../legacy/lint/testdata/deployments/"
	for _, setUp := range must(os.ReadDir(deployments)) {
		values := must(exec.Command(proxy, "migration-lint", deployments+setUp.Name(), "--print=values", "--fail-on=never").Output())
		objects, err := render(t, string(values))
		if err != nil {
			t.Fatalf("%s: %v\n%s", setUp.Name(), err, values)
		}
		installOf(t, kinds[decode[struct{ Backend string }](values).Backend], objects)
	}
}

func TestChartsMonitoringKeepsTheServicesLabelsAndTheDashboardWhole(t *testing.T) {
	objects := must(render(t, "monitoring: {podMonitor: true, dashboard: true, labels: {team: a}}"))
	if !strings.Contains(objects, "honorLabels: true") {
		t.Errorf("Prometheus would give every Service the proxy's namespace:\n%s", objects)
	}
	documents := strings.Split(objects, "\n---\n")
	i := slices.IndexFunc(documents, func(d string) bool { return strings.Contains(d, "grafana_dashboard") })
	if i < 0 {
		t.Fatalf("there is no dashboard in:\n%s", objects)
	}
	got := decode[corev1.ConfigMap]([]byte(documents[i] + "\n"))
	if diff := cmp.Diff(string(must(os.ReadFile("chart/dashboard.json"))), got.Data["kube-proxy.json"]); diff != "" || got.Labels["team"] != "a" {
		t.Errorf("the labels are %v, and the dashboard differs by:\n%s", got.Labels, diff)
	}
}
