package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
)

// PrometheusUser is the user of a Prometheus that has a password.
const PrometheusUser = "ops"

// Prometheus is a real one, which scrapes the gauge shop_errors.
type Prometheus struct {
	URL string

	password string
	errors   atomic.Int64
	exporter *httptest.Server
	process  *Process
}

// StartPrometheus returns once it has scraped. An empty host means loopback, and an empty password no authentication.
func StartPrometheus(ctx context.Context, dir, host, password string) (*Prometheus, error) {
	program, err := Tool("prometheus", "prometheus")
	if host == "" {
		host = privateLoopback()
	}
	ports, noPort := freePorts(host, 1)
	hash, noHash := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err = errors.Join(err, noPort, noHash); err != nil {
		return nil, err
	}
	address, web := host+":"+ports[0], "{}"
	if password != "" {
		web = fmt.Sprintf("basic_auth_users: {%s: %q}", PrometheusUser, hash)
	}
	p := &Prometheus{URL: "http://" + address, password: password}
	p.exporter = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "shop_errors{service=\"checkout\"} %d\n", p.errors.Load())
	}))
	scrapes := fmt.Sprintf("{global: {scrape_interval: 250ms}, scrape_configs: [{job_name: shop, scrape_timeout: 250ms, static_configs: [{targets: [%q]}]}]}",
		p.exporter.Listener.Addr())
	cmd := exec.Command(program, "--web.listen-address="+address, "--web.config.file=web.yaml")
	cmd.Dir, cmd.Env = dir, Environment()
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(scrapes), 0o600), os.WriteFile(filepath.Join(dir, "web.yaml"), []byte(web), 0o600))
	if err == nil {
		p.process, err = StartProcess(cmd, filepath.Join(dir, "prometheus.log"))
	}
	if err != nil {
		p.exporter.Close()
		return nil, err
	}
	if err := p.SetErrors(ctx, 0); err != nil {
		defer p.Stop()
		return nil, errors.Join(err, p.process.Err())
	}
	return p, nil
}

// SetErrors returns once a query shows the value.
func (p *Prometheus) SetErrors(ctx context.Context, value int64) error {
	p.errors.Store(value)
	query := url.Values{"query": {fmt.Sprint("shop_errors == ", value)}}
	return retry(ctx, startTimeout, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+"/api/v1/query?"+query.Encode(), nil)
		if err != nil {
			return err
		}
		request.SetBasicAuth(PrometheusUser, p.password)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), "checkout") {
			return errors.Join(err, fmt.Errorf("no such sample yet: %s", body))
		}
		return nil
	})
}

// Stop ends it.
func (p *Prometheus) Stop() {
	p.process.Kill()
	p.exporter.Close()
}
