//go:build linux

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The tests take their commands from the manual, so that what it shows has been run.

var repository = must(filepath.Abs("../.."))

const (
	migration  = "MIGRATION.md"
	deploying  = "docs/deploying.md"
	installing = "docs/installing.md"
	imagesPage = "docs/reference/images.md"
)

var (
	stockImage = "registry.k8s.io/kube-proxy:" + kubernetesVersion

	placeholders = strings.NewReplacer("YOUR-REGISTRY", registryAddress, "https://192.0.2.10:6443", apiServerURL,
		" NODE ", " node-a ", "OLD-IMAGE", stockImage, "[10.244.0.0/16]", `["`+strings.ReplaceAll(podCIDRs, ",", `", "`)+`"]`)
	codeBlock = regexp.MustCompile("(?s)```\\w+\n(.*?)```")
)

// blocks returns the code blocks between a heading and the next, with this cluster's names in them.
func blocks(page, heading string) (all []string) {
	_, section, found := strings.Cut(string(must(os.ReadFile(filepath.Join(repository, page)))), "# "+heading+"\n")
	if !found {
		panic(page + " has no heading " + heading)
	}
	section, _, _ = strings.Cut(section, "\n#")
	for _, match := range codeBlock.FindAllStringSubmatch(section, -1) {
		all = append(all, placeholders.Replace(match[1]))
	}
	return all
}
