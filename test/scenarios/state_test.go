//go:build cluster

package scenarios

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var recordState = flag.Bool("record-state", false, "write state.json for a release that has only its main.tf")

// Each folder holds a configuration with every resource, and the state that its release wrote for it.
func TestReleasedStateIsReadWholeAndPlansNothing(t *testing.T) {
	releases, err := filepath.Glob(filepath.Join(lab.Root(), "test", "compat", "testdata", "*", "main.tf"))
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, release := range releases {
		t.Run(filepath.Base(filepath.Dir(release)), func(t *testing.T) {
			c := labtest.NewWithAWS(t)
			configuration, err := os.ReadFile(release)
			c.Must(err)
			tf := c.Terraform(string(configuration))
			c.Must(tf.Write(lab.Requirements + string(configuration)))
			stored, live := filepath.Join(filepath.Dir(release), "state.json"), filepath.Join(tf.Dir, "terraform.tfstate")
			if _, err := os.Stat(stored); err != nil && *recordState {
				network := c.EKS("prod", 1)
				c.Settled(1)
				tf.Apply("-var=vpc_id=" + network.VPC)
				written, err := os.ReadFile(live)
				c.Must(errors.Join(err, os.WriteFile(stored, written, 0o644)))
			}
			state, err := os.ReadFile(stored)
			c.Must(errors.Join(err, os.WriteFile(live, state, 0o600)))

			// With AWS out of reach, the plan rests on state, configuration and defaults alone.
			tf.Env = append(tf.Env, "AWS_ENDPOINT_URL=http://127.0.0.1:1", "TF_VAR_vpc_id="+string(regexp.MustCompile(`vpc-\w+`).Find(state)))
			tf.Run("plan", "-refresh=false", "-detailed-exitcode", "-out=plan")
			_, shown := tf.Background("show", "-json", "plan").Wait()
			requireReadWhole(t, state, []byte(shown))
		})
	}
}

func requireReadWhole(t *testing.T, state, plan []byte) {
	var written struct {
		Resources []struct {
			Type      string
			Instances []struct{ Attributes map[string]json.RawMessage }
		}
	}
	var read struct {
		Changes []struct {
			Type   string
			Change struct{ Before map[string]json.RawMessage }
		} `json:"resource_changes"`
	}
	require.NoError(t, errors.Join(json.Unmarshal(state, &written), json.Unmarshal(plan, &read)))
	byType := map[string]map[string]json.RawMessage{}
	for _, change := range read.Changes {
		byType[change.Type] = change.Change.Before
	}
	for _, resource := range written.Resources {
		for name, value := range resource.Instances[0].Attributes {
			requireSameValue(t, value, byType[resource.Type][name], resource.Type+"."+name)
		}
	}
}

// requireSameValue lets an object have gained attributes, as long as they are null.
func requireSameValue(t *testing.T, written, read json.RawMessage, path string) {
	var was, is map[string]json.RawMessage
	if json.Unmarshal(written, &was) != nil || json.Unmarshal(read, &is) != nil || was == nil || is == nil {
		require.JSONEq(t, string(written), string(read), path)
		return
	}
	for name, value := range was {
		requireSameValue(t, value, is[name], path+"."+name)
		delete(is, name)
	}
	for name, value := range is {
		require.JSONEq(t, "null", string(value), path+"."+name)
	}
}
