package host

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
)

// Listens reports whether some process of a Linux host listens on a TCP port.
func Listens(port uint16) bool {
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		if table, err := os.Open(path); err == nil {
			found := listsListener(table, port)
			if table.Close(); found {
				return true
			}
		}
	}
	return false
}

// listsListener stops at the first connection. The kernel lists listeners first,
// and a busy node's connections take seconds to list.
func listsListener(table io.Reader, port uint16) bool {
	const listening = "0A"
	rows := bufio.NewScanner(table)
	for rows.Scan(); rows.Scan(); { // the first is the heading
		fields := strings.Fields(rows.Text())
		if len(fields) < 4 || fields[3] != listening {
			break
		}
		if strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) {
			return true
		}
	}
	return false
}
