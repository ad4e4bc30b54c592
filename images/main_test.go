package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readTar(in io.Reader) (files []file) {
	for r := tar.NewReader(in); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files = append(files, file{*must(header, err), must(io.ReadAll(r))})
	}
}

func built(t *testing.T) []byte {
	executable, archive := filepath.Join(t.TempDir(), "program"), filepath.Join(t.TempDir(), "image.tar")
	if err := errors.Join(os.WriteFile(executable, []byte("MZ"), 0o600), build(executable, archive)); err != nil {
		t.Fatal(err)
	}
	return must(os.ReadFile(archive))
}

func unpacked(t *testing.T, archive []byte) v1.ImageIndex {
	dir := t.TempDir()
	for _, f := range readTar(bytes.NewReader(archive)) {
		path := filepath.Join(dir, f.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, f.content, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	top := must(layout.ImageIndexFromPath(dir))
	if err := validate.Index(top); err != nil {
		t.Fatal(err)
	}
	return must(top.ImageIndex(must(top.IndexManifest()).Manifests[0].Digest))
}

func TestWindowsImage(t *testing.T) {
	archive := built(t)
	if !bytes.Equal(archive, built(t)) {
		t.Error("two builds differ")
	}
	index := unpacked(t, archive)
	entry := must(index.IndexManifest()).Manifests[0]
	image := must(index.Image(entry.Digest))
	if got := entry.Platform.String() + " " + must(image.ConfigFile()).Platform().String(); got != "windows/amd64 windows/amd64" {
		t.Errorf("the index and the image are for %s", got)
	}

	var got []string
	for _, layer := range must(image.Layers()) {
		for _, f := range readTar(must(layer.Uncompressed())) {
			if f.Typeflag != tar.TypeDir {
				got = append(got, fmt.Sprintf("%s=%s%s", f.Name, f.content, f.Linkname))
			}
		}
	}
	const hives = "Files/Windows/System32/config/"
	if want := []string{
		hives + "DEFAULT=", hives + "SAM=", hives + "SECURITY=", hives + "SOFTWARE=", hives + "SYSTEM=",
		"Files/kube-proxy/kube-proxy.exe=MZ", "Files/kube-proxy/kube-proxy-winkernel.exe=Files/kube-proxy/kube-proxy.exe",
	}; !slices.Equal(got, want) {
		t.Errorf("got the files %q", got)
	}
}
