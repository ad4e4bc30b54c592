version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Closing what was only read from, or a socket, has nothing to report.
        - (io.Closer).Close
        - (net.Conn).Close
        - (*net.conn).Close
        - (*os.File).Close
        - (*github.com/mdlayher/netlink.Conn).Close
        - golang.org/x/sys/unix.Close
        - os.RemoveAll
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
