// Command images writes the container image as an OCI archive. It needs no
// daemon and downloads nothing, and the same executable gives the same archive.
package main

import (
	"flag"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func main() {
	executable := flag.String("windows", "dist/kube-proxy.exe", "the executable for windows/amd64")
	archive := flag.String("o", "dist/kube-proxy.oci.tar", "the archive to write")
	flag.Parse()
	if err := build(*executable, *archive); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func build(executable, archive string) error {
	program, err := os.ReadFile(executable)
	if err != nil {
		return err
	}
	image, err := windowsImage(program)
	if err != nil {
		return err
	}
	return writeArchive(archive, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &windows}}))
}
