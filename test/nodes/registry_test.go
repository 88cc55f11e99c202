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
	"path"
	"runtime"
	"strings"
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

// serveRegistry serves reporter, and box under every other name that has no "missing" in it. The nodes use it in place of Docker Hub too.
func serveRegistry() error {
	layer, err := imageLayer()
	if err != nil {
		return err
	}
	blobs := map[string][]byte{}
	describe := func(mediaType string, content []byte) string {
		blobs[digest(content)] = content
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, mediaType, digest(content), len(content))
	}
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	manifestWith := func(cmd string) []byte {
		config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%q]},
			"config": {"Env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin"], "Entrypoint": ["/bin/standin"], "Cmd": [%s]}}`, runtime.GOARCH, digest(layer), cmd)
		return fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
			manifestType, describe("config.v1+json", config), describe("layer.v1.tar", layer))
	}
	pausing, reporting := manifestWith(`"pause"`), manifestWith(`"report", "from CMD"`)

	listener, err := net.Listen("tcp", registry)
	if err != nil {
		return err
	}
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			content := blobs[path.Base(r.URL.Path)]
			switch {
			case strings.Contains(r.URL.Path, "missing"):
				http.Error(w, `{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}`, http.StatusNotFound)
				return
			case strings.Contains(r.URL.Path, "/manifests/"):
				if content = pausing; strings.Contains(r.URL.Path, "/reporter/") {
					content = reporting
				}
				w.Header().Set("Content-Type", manifestType)
			}
			w.Header().Set("Docker-Content-Digest", digest(content))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		}))
	}()
	return nil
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
	for _, applet := range []string{"sh", "chroot", "httpd", "wget"} {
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
