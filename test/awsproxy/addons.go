package awsproxy

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// These tags make an add-on end in CREATE_FAILED or DELETE_FAILED, with the tag's value as the reason.
const (
	CreateFailsTag = "lab/create-fails"
	DeleteFailsTag = "lab/delete-fails"
)

type addon struct {
	Name          string            `json:"addonName"`
	Cluster       string            `json:"clusterName"`
	Version       string            `json:"addonVersion,omitempty"`
	Role          string            `json:"serviceAccountRoleArn,omitempty"`
	Configuration string            `json:"configurationValues,omitempty"`
	Tags          map[string]string `json:"tags,omitempty"`
	// Associations holds ARNs.
	Associations []string `json:"podIdentityAssociations,omitempty"`
	Status       string   `json:"status"`
	Health       struct {
		Issues []map[string]string `json:"issues"`
	} `json:"health"`

	changedAt time.Time
}

// addons keeps EKS add-ons, which moto lacks. Only an update reaches the cluster.
type addons struct {
	backing Backing

	mu     sync.Mutex
	byPath map[string]*addon
	// associations holds those of Pod Identity by id. Each goes with its add-on.
	associations map[string]association
}

type association struct {
	Role           string `json:"roleArn"`
	ServiceAccount string `json:"serviceAccount"`
}

func newAddons(backing Backing) *addons {
	return &addons{backing: backing, byPath: map[string]*addon{}, associations: map[string]association{}}
}

func (a *addons) layer(call *Call, next Handler) Reply {
	if call.Action == "DescribePodIdentityAssociation" {
		return a.describeAssociation(call)
	}
	if call.Service == "eks" && (strings.HasSuffix(call.Request.URL.Path, "/update") || call.Request.URL.Query().Has("addonName")) {
		return a.update(call)
	}
	if call.Service != "eks" || !strings.HasSuffix(call.Action, "Addon") {
		return next(call)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	path := call.Request.URL.Path
	created := &addon{Status: "CREATING", changedAt: time.Now()}
	if call.Action == "CreateAddon" {
		if err := a.read(call.Body, created); err != nil {
			return call.Broken(err)
		}
		created.Cluster = filepath.Base(filepath.Dir(path))
		path += "/" + created.Name
	}
	a.settle(path)
	switch found := a.byPath[path]; {
	case call.Action == "CreateAddon" && found != nil:
		return call.Fail(http.StatusConflict, "ResourceInUseException", "Addon already exists.")
	case call.Action == "CreateAddon":
		a.byPath[path] = created
	case found == nil:
		return call.Fail(http.StatusNotFound, "ResourceNotFoundException", "No addon found at "+path)
	case call.Action == "DeleteAddon":
		found.Status, found.changedAt = "DELETING", time.Now()
	}
	body, err := json.Marshal(map[string]*addon{"addon": a.byPath[path]})
	if err != nil {
		return call.Broken(err)
	}
	return Reply{Status: http.StatusOK, Body: body}
}

// update answers UpdateAddon, which has ended by then, and DescribeUpdate.
func (a *addons) update(call *Call) Reply {
	done := Reply{Status: http.StatusOK, Body: []byte(`{"update": {"id": "addon", "type": "AddonUpdate", "status": "Successful"}}`)}
	if call.Request.Method == http.MethodGet {
		return done
	}
	var asked struct{ AddonVersion, ResolveConflicts string }
	if err := json.Unmarshal(call.Body, &asked); err != nil {
		return call.Broken(err)
	}
	if err := a.backing.UpdateVPCCNI(call.Request.Context(), asked.AddonVersion, asked.ResolveConflicts == "PRESERVE"); err != nil {
		return call.Broken(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byPath[filepath.Dir(call.Request.URL.Path)].Version = asked.AddonVersion
	return done
}

func (a *addons) settle(path string) {
	switch found := a.byPath[path]; {
	case found == nil || time.Since(found.changedAt) < Linger:
	case found.Status == "CREATING" && found.Tags[CreateFailsTag] != "":
		found.fail("CREATE_FAILED", CreateFailsTag)
	case found.Status == "CREATING":
		found.Status = "ACTIVE"
	case found.Status == "DELETING" && found.Tags[DeleteFailsTag] != "":
		found.fail("DELETE_FAILED", DeleteFailsTag)
	case found.Status == "DELETING":
		for _, arn := range found.Associations {
			delete(a.associations, filepath.Base(arn))
		}
		delete(a.byPath, path)
	}
}

func (a *addons) read(request []byte, created *addon) error {
	asked := struct {
		*addon
		Associations []association `json:"podIdentityAssociations"`
	}{addon: created}
	err := json.Unmarshal(request, &asked)
	for _, each := range asked.Associations {
		id := "a-" + rand.Text()
		a.associations[id] = each
		created.Associations = append(created.Associations, "arn:aws:eks:"+Region+":"+Account+":podidentityassociation/lab/"+id)
	}
	return err
}

func (a *addons) describeAssociation(call *Call) Reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	found, exists := a.associations[filepath.Base(call.Request.URL.Path)]
	if !exists {
		return call.Fail(http.StatusNotFound, "ResourceNotFoundException", "The association does not exist.")
	}
	body, _ := json.Marshal(map[string]association{"association": found}) // it holds only text
	return Reply{Status: http.StatusOK, Body: body}
}

func (a *addon) fail(status, tag string) {
	a.Status, a.Health.Issues = status, []map[string]string{{"code": "AdmissionRequestDenied", "message": a.Tags[tag]}}
}
