package host

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"

	"github.com/kubeproxy/kube-proxy/shared/internal/logfile"
)

const (
	maxLogSize = 10 << 20
	logBackups = 4
)

// KeepServiceLog sends standard output and standard error to a rotated file, if the process is a
// service and so has neither. It must come before anything else, so that the file also says why a
// bad flag or configuration stops the start. Call flush before the process exits.
func KeepServiceLog() (flush func()) {
	if !lacksStandardError() {
		return func() {}
	}
	flush, err := redirectOutput()
	if err != nil {
		reportToEventLog(fmt.Sprintf("kube-proxy cannot open its log: %v; let the service's account write there", err))
		return func() {}
	}
	return flush
}

func lacksStandardError() bool {
	isService, _ := svc.IsWindowsService() // false if that cannot be told
	_, err := windows.GetFileType(windows.Stderr)
	return isService || err != nil
}

func redirectOutput() (flush func(), _ error) {
	// Not under ProgramData: any user could create the folder there first, as a link to one that
	// only the service may write.
	system, err := windows.GetSystemWindowsDirectory()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(system, "Logs", serviceName)
	log, err := logfile.Open(filepath.Join(dir, serviceName+".log"), maxLogSize, logBackups)
	if err != nil {
		return nil, err
	}
	if err := keepCrashes(filepath.Join(dir, "crash.log")); err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	os.Stdout, os.Stderr = writer, writer
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		log.CopyFrom(reader)
	}()
	return func() {
		_ = writer.Close() // a pipe buffers nothing that this could lose
		<-copied
	}, nil
}

// keepCrashes has a panic written to a file of its own, since no goroutine is then left to copy
// it to the log. A service that keeps crashing starts the file again once it is full.
func keepCrashes(path string) error {
	flags := os.O_WRONLY | os.O_APPEND | os.O_CREATE
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}

// reportToEventLog is the last resort, so its own failure goes unreported.
func reportToEventLog(message string) {
	if events, err := eventlog.Open(serviceName); err == nil {
		_ = events.Error(1, message)
		_ = events.Close()
	}
}
