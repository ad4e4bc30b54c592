package main

import (
	"archive/tar"
	"bytes"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A HostProcess container runs on the host's own Windows. So the image holds
// none, and names no version of it.
var windows = v1.Platform{OS: "windows", Architecture: "amd64"}

func windowsImage(program []byte) (v1.Image, error) {
	var content bytes.Buffer
	if err := writeTar(&content, windowsFiles(program)); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: windows.OS, Architecture: windows.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"kube-proxy/kube-proxy.exe"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// windowsFiles is one layer. The runtime wants the registry's hives in a base
// layer, but a HostProcess container never reads them.
func windowsFiles(program []byte) (files []file) {
	const hives, home = "Files/Windows/System32/config/", "Files/kube-proxy/"
	for _, dir := range []string{"Files/", "Files/Windows/", "Files/Windows/System32/", hives} {
		files = append(files, directory(dir))
	}
	for _, hive := range []string{"DEFAULT", "SAM", "SECURITY", "SOFTWARE", "SYSTEM"} {
		files = append(files, regular(hives+hive, nil))
	}
	const executable = home + "kube-proxy.exe" // where existing manifests look
	return append(files, directory(home), regular(executable, program),
		file{Header: tar.Header{Typeflag: tar.TypeLink, Name: home + "kube-proxy-winkernel.exe", Linkname: executable, Mode: 0o755}})
}
