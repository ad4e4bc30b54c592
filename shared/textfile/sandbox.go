package textfile

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Locate returns the path at which a container finds a file. A Windows
// HostProcess container shares the host's drive, and may have its image and its
// volumes only under a folder of that. So a path that starts with a slash and
// does not exist is tried again there.
func Locate(path string) string {
	root := os.Getenv("CONTAINER_SANDBOX_MOUNT_POINT")
	if runtime.GOOS != "windows" || root == "" || !strings.HasPrefix(path, "/") || exists(path) {
		return path
	}
	if inside := filepath.Join(root, path); exists(inside) {
		return inside
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
