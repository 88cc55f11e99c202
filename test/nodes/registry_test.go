//go:build nodes

package nodes

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	gateway  = "10.77.0.1"
	registry = gateway + ":5000"
	// box holds BusyBox and the stand-in. Its ENTRYPOINT is the stand-in, and its CMD is "pause".
	box = registry + "/box:1"
	// reporter is box with the CMD "report", "from CMD".
	reporter = registry + "/reporter:1"
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// builtImages gives the folder in .tools/images for the last part of an image's name.
var builtImages = map[string]string{
	"coredns": "coredns", "flannel": "flannel", "flannel-cni-plugin": "flannel", "cilium": "cilium", "operator-generic": "cilium",
}

// images serves those that were built, reporter, and box under every other name that has no "missing" in it.
type images struct {
	mu sync.Mutex
	// blobs are by digest, and manifests by folder or by CMD.
	blobs, manifests map[string][]byte
}

// serveRegistry stands in for the public registries too.
func serveRegistry() error {
	layer, err := imageLayer()
	if err != nil {
		return err
	}
	all := &images{blobs: map[string][]byte{}, manifests: map[string][]byte{}}
	all.add("pause", layer, `"Entrypoint": ["/bin/standin"], "Cmd": ["pause"]`)
	all.add("report", layer, `"Entrypoint": ["/bin/standin"], "Cmd": ["report", "from CMD"]`)
	listener, err := net.Listen("tcp", registry)
	if err != nil {
		return err
	}
	go func() { _ = http.Serve(listener, all) }()
	return nil
}

func (all *images) add(name string, layer []byte, command string) {
	describe := func(mediaType string, content []byte) (descriptor, sum string) {
		sum = digest(content)
		all.blobs[sum] = content
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, mediaType, sum, len(content)), sum
	}
	ofLayer, sum := describe("layer.v1.tar", layer)
	ofConfig, _ := describe("config.v1+json", fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%q]},
		"config": {"Env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin"], %s}}`, runtime.GOARCH, sum, command))
	all.manifests[name] = fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, manifestType, ofConfig, ofLayer)
}

// find packs a folder when it is first asked for.
func (all *images) find(repository, kind, reference string) ([]byte, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	folder := builtImages[repository]
	switch {
	case kind != "manifests":
		return all.blobs[reference], nil
	case repository == "reporter":
		return all.manifests["report"], nil
	case folder == "":
		return all.manifests["pause"], nil
	case all.manifests[folder] == nil:
		layer, err := exec.Command("tar", "--create", "--directory", tools("images", folder), ".").Output()
		if err != nil {
			return nil, err
		}
		all.add(folder, layer, `"Cmd": []`)
	}
	return all.manifests[folder], nil
}

func (all *images) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind := path.Base(path.Dir(r.URL.Path))
	content, err := all.find(path.Base(path.Dir(path.Dir(r.URL.Path))), kind, path.Base(r.URL.Path))
	if err != nil || strings.Contains(r.URL.Path, "missing") {
		http.Error(w, `{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}`, http.StatusNotFound)
		return
	}
	if kind == "manifests" {
		w.Header().Set("Content-Type", manifestType)
		w.Header().Set("Docker-Content-Digest", digest(content))
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func imageLayer() ([]byte, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	err := archive.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755})
	for _, program := range []string{tools("node-root", "bin", "busybox"), tools("standin")} {
		content, unread := os.ReadFile(program)
		err = errors.Join(err, unread, archive.WriteHeader(&tar.Header{Name: "bin/" + path.Base(program), Mode: 0o755, Size: int64(len(content))}))
		_, unwritten := archive.Write(content)
		err = errors.Join(err, unwritten)
	}
	for name, content := range imageFiles {
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, unwritten := archive.Write([]byte(content))
		err = errors.Join(err, unwritten)
	}
	for _, applet := range []string{"sh", "chroot", "httpd", "wget", "nc", "sleep"} {
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}))
	}
	err = errors.Join(err, archive.Close())
	return layer.Bytes(), err
}

// imageFiles are for the host to run. The script stops the very runtime that has delivered it.
var imageFiles = map[string]string{"migrate.sh": `#!/bin/sh
set -eu
echo "$NODE_NAME" >>/var/lib/migrations
systemctl stop kubelet
docker kill $(docker ps --quiet) || true
systemctl disable --now docker
printf '%s\n' "$CONTAINERD_CONFIG" >/etc/containerd/config.toml
sed -i 's|--network-plugin.*box:1|--container-runtime=remote --container-runtime-endpoint=unix:///run/containerd/containerd.sock|' /etc/kubernetes/flags
systemctl restart containerd kubelet
`}
