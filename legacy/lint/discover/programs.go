package discover

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

const proxyName = "kube-proxy"

var (
	modernName = regexp.MustCompile(`^kube-proxy-(nftables|iptables|ipvs|winkernel)$`)

	shells      = []string{"sh", "bash", "ash", "dash", "ksh"}
	powerShells = []string{"powershell", "pwsh"}
	distros     = []string{"k3s", "rke2"}
	builtins    = []string{
		":", "[", "break", "cd", "command", "continue", "echo", "exec", "exit", "false", "kill", "printf", "return", "set",
		"test", "trap", "true", "ulimit", "umask", "wait", script.Compound,
	}

	// wrappers run a command that follows their flags, and this many other words.
	wrappers = map[string]int{
		"busybox": 0, "command": 0, "dumb-init": 0, "env": 0, "exec": 0, "go-runner": 0, "hyperkube": 0, "ionice": 0,
		"kube-log-runner": 0, "nice": 0, "nohup": 0, "nsenter": 0, "setsid": 0, "stdbuf": 0, "sudo": 0, "tini": 0,
		"daemon": 0, "daemonize": 0, "runuser": 0, "systemd-run": 0,
		"chroot": 1, "flock": 1, "taskset": 1, "timeout": 1, "docker": 2, "nerdctl": 2, "podman": 2,
	}
	// chrootWrappers lists the wrappers whose command may see another file system.
	chrootWrappers = []string{"chroot", "docker", "nerdctl", "nsenter", "podman"}
	// wrapperValueFlags lists the flags of wrappers whose value could pass for a program or an operand.
	wrapperValueFlags = []string{"--log-file", "-log-file", "--name", "-u", "-v", "--volume", "-e", "--env", "--net", "--network", "--unit", "--pidfile"}
)

func programName(w script.Word) string { return strings.TrimSuffix(strings.ToLower(w.Base()), ".exe") }

func isProxy(name string) bool { return name == proxyName || modernName.MatchString(name) }

func isScript(name string) bool {
	return slices.Contains([]string{".sh", ".ps1", ".cmd", ".bat"}, filepath.Ext(name))
}

func isFollowed(name string) bool {
	return isProxy(name) || isScript(name) || slices.Contains(slices.Concat(shells, powerShells, distros), name)
}

// unwrap returns the indexes of a command's programs: its wrappers, and then what they run.
func unwrap(words []script.Word) (programs []int) {
	operands := 0 // that the last wrapper has yet to take
	for i, w := range words {
		name, previous := programName(w), words[max(i-1, 0)].String()
		more, wraps := wrappers[name]
		mayBeValue := i > 0 && strings.HasPrefix(previous, "-") && previous != "--" && !strings.Contains(previous, "=")
		switch {
		case i > 0 && (strings.HasPrefix(w.Start(), "-") || strings.Contains(w.Start(), "=") || slices.Contains(wrapperValueFlags, previous)):
		case operands > 0:
			operands--
		case wraps:
			programs, operands = append(programs, i), more
		case isFollowed(name) || !mayBeValue:
			return append(programs, i)
		}
	}
	return programs
}
