// Command standin is the one program in the real nodes' image, beside BusyBox.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var err error
	switch role := os.Args[1]; role {
	case "pause":
		<-ctx.Done()
	case "cni":
		err = cni(ctx)
	case "serve":
		err = serve(ctx)
	case "call":
		call(ctx)
	case "load":
		load(ctx)
	case "report":
		err = report()
	default:
		err = fmt.Errorf("no such role: %q", role)
	}
	if err != nil {
		log.Panic(err)
	}
}

// cni does what a VPC CNI before 1.12 does: it needs the runtime to answer at dockershim's
// path before it configures the node's network.
func cni(ctx context.Context) error {
	const socket = "/var/run/dockershim.sock"
	if err := askRuntime(socket, "v1"); err != nil && askRuntime(socket, "v1alpha2") != nil {
		return fmt.Errorf("cannot reach the container runtime: %w", err)
	}
	address, network := os.Getenv("NODE_IP"), "10.78"
	if len(os.Args) > 2 {
		network = os.Args[2]
	}
	configuration := fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "standin", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "%s.%s.0/24"}}]}`, network, address[strings.LastIndex(address, ".")+1:])
	const path = "/host/etc/cni/net.d/10-standin"
	if err := errors.Join(os.WriteFile(path+".new", []byte(configuration), 0o644), os.Rename(path+".new", path+".conflist")); err != nil {
		return err
	}
	return listen(ctx, ":61678", "ready")
}

// askRuntime calls the CRI's Version. A Docker node's containerd listens too, but serves no CRI.
func askRuntime(socket, api string) error {
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", socket)
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client := http.Client{Transport: transport, Timeout: time.Minute}
	emptyMessage := make([]byte, 5)
	response, err := client.Post("http://localhost/runtime."+api+".RuntimeService/Version", "application/grpc", bytes.NewReader(emptyMessage))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.Trailer.Get("Grpc-Status") != "0" {
		return errors.New(response.Header.Get("Grpc-Message"))
	}
	return nil
}

// serve answers with its node's name, and goes on for a while after SIGTERM, until every kube-proxy has dropped it.
func serve(ctx context.Context) error {
	lingering, stop := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, stop) })
	return listen(lingering, ":8080", os.Getenv("NODE_NAME"))
}

func listen(ctx context.Context, address, answer string) error {
	server := http.Server{Addr: address, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// call requests a URL again and again.
func call(ctx context.Context) {
	for ctx.Err() == nil {
		request(10 * time.Second)
		time.Sleep(50 * time.Millisecond)
	}
}

// load sends ten requests a second, whether or not the earlier ones have been answered.
func load(ctx context.Context) {
	var requests sync.WaitGroup
	for ctx.Err() == nil {
		requests.Go(func() { request(5 * time.Second) })
		time.Sleep(100 * time.Millisecond)
	}
	requests.Wait()
}

// request uses a new connection, never retries, and prints one line. Another tells of a lookup whose query was lost.
func request(timeout time.Duration) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: timeout}
	started := time.Now()
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{DNSDone: func(httptrace.DNSDoneInfo) {
		if took := time.Since(started); took >= time.Second {
			fmt.Println("slow lookup at", started.Format(time.StampMilli), "of", took)
		}
	}})
	var answer []byte
	var response *http.Response
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, os.Args[2], nil)
	if err == nil {
		response, err = client.Do(get)
	}
	if err == nil {
		answer, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	if err != nil {
		fmt.Println("failed", err)
	} else {
		fmt.Println("answered", string(answer))
	}
}

// report writes its arguments and environment to the host, if it has the sockets that a hook is promised.
func report() error {
	for _, socket := range []string{"/run/systemd/private", "/var/run/dbus/system_bus_socket"} {
		if _, err := os.Stat(socket); err != nil {
			return err
		}
	}
	text, err := json.Marshal(map[string][]string{"arguments": os.Args[2:], "environment": os.Environ()})
	if err != nil {
		return err
	}
	return os.WriteFile("/rootfs/report.json", text, 0o644)
}
