package awsproxy

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type interfaceXML struct {
	ID               string         `xml:"networkInterfaceId"`
	Description      string         `xml:"description"`
	VPC              string         `xml:"vpcId"`
	Subnet           string         `xml:"subnetId"`
	Owner            string         `xml:"ownerId"`
	Status           string         `xml:"status"`
	RequesterManaged bool           `xml:"requesterManaged"`
	OperatorManaged  bool           `xml:"operator>managed"`
	Principal        string         `xml:"operator>principal,omitempty"`
	Type             string         `xml:"interfaceType"`
	Addresses        []string       `xml:"privateIpAddressesSet>item>privateIpAddress"`
	Groups           []groupXML     `xml:"groupSet>item"`
	Tags             []tagXML       `xml:"tagSet>item"`
	Attachment       *attachmentXML `xml:"attachment"`
}

type groupXML struct {
	ID string `xml:"groupId"`
}

type tagXML struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type attachmentXML struct {
	ID                  string `xml:"attachmentId"`
	Instance            string `xml:"instanceId,omitempty"`
	DeviceIndex         int    `xml:"deviceIndex"`
	DeleteOnTermination bool   `xml:"deleteOnTermination"`
}

type interfacesResponse struct {
	Interfaces []interfaceXML `xml:"networkInterfaceSet>item"`
	NextToken  string         `xml:"nextToken,omitempty"`
	Created    *interfaceXML  `xml:"networkInterface"`
	Attachment string         `xml:"attachmentId,omitempty"`
}

func (r interfacesResponse) reply(call *Call) Reply {
	body, err := xml.Marshal(r)
	if err != nil {
		return call.Broken(err)
	}
	return Reply{Status: http.StatusOK, Body: body}
}

func (i *Interface) attachmentID() string { return strings.Replace(i.ID, "eni-", "eni-attach-", 1) }

func (i *Interface) xml() interfaceXML {
	encoded := interfaceXML{
		ID: i.ID, Description: i.Description, VPC: i.VPC, Subnet: i.Subnet, Owner: i.Owner, Status: i.status(),
		RequesterManaged: i.Service != "", OperatorManaged: i.Hidden, Type: cmp.Or(i.Type, "interface"), Addresses: strings.Fields(i.Address),
	}
	if i.Hidden {
		encoded.Principal = i.Service
	}
	for _, group := range i.Groups {
		encoded.Groups = append(encoded.Groups, groupXML{group})
	}
	for key, value := range i.Tags {
		encoded.Tags = append(encoded.Tags, tagXML{key, value})
	}
	if i.Instance != "" || i.Service != "" {
		encoded.Attachment = &attachmentXML{i.attachmentID(), i.Instance, i.DeviceIndex, i.DeleteOnTermination}
	}
	return encoded
}

// layer answers every call about network interfaces.
func (n *Interfaces) layer(p *Proxy) Layer {
	return func(call *Call, next Handler) Reply {
		switch {
		case !strings.Contains(call.Action, "NetworkInterface"):
			return next(call)
		case call.isDryRun():
			return call.Fail(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
		case call.Action == "CreateNetworkInterface":
			return n.create(p, call)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.settle()
		if call.Action == "DescribeNetworkInterfaces" {
			return n.describe(call)
		}
		return n.change(call)
	}
}

func (n *Interfaces) create(p *Proxy, call *Call) Reply {
	eni := Interface{
		Description: call.Form.Get("Description"),
		Subnet:      call.Form.Get("SubnetId"),
		Groups:      call.list("SecurityGroupId.%d"),
		Tags:        map[string]string{},
	}
	for i, key := range call.list("TagSpecification.1.Tag.%d.Key") {
		eni.Tags[key] = call.Form.Get(fmt.Sprintf("TagSpecification.1.Tag.%d.Value", i+1))
	}
	var err error
	if eni.VPC, err = p.vpcOf(call.Request.Context(), eni.Subnet); err != nil {
		return call.Fail(http.StatusBadRequest, "InvalidSubnetID.NotFound", err.Error())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return interfacesResponse{Created: new(n.put(eni).xml())}.reply(call)
}

func (n *Interfaces) describe(call *Call) Reply {
	var response interfacesResponse
	ids, filters := call.list("NetworkInterfaceId.%d"), call.list("Filter.%d.Name")
	for _, id := range ids {
		if n.byID[id] == nil {
			return noSuchInterface(call, id)
		}
	}
	limit := n.pageSize
	if asked, err := strconv.Atoi(call.Form.Get("MaxResults")); err == nil {
		if asked < 5 || asked > 1000 || len(ids) > 0 {
			return call.Fail(http.StatusBadRequest, "InvalidParameterValue", "MaxResults must be from 5 to 1000, and cannot be used with ids")
		}
		limit = min(limit, asked)
	}
	for _, eni := range n.sorted() {
		wanted := eni.ID > call.Form.Get("NextToken") && (len(ids) == 0 || slices.Contains(ids, eni.ID)) &&
			(!eni.Hidden || call.Form.Get("IncludeManagedResources") == "true")
		for i, filter := range filters {
			matches, known := eni.matches(filter, call.list(fmt.Sprintf("Filter.%d.Value.%%d", i+1)))
			if !known {
				return call.Broken(fmt.Errorf("the proxy lacks the filter %s", filter))
			}
			wanted = wanted && matches
		}
		if wanted && len(response.Interfaces) == limit {
			response.NextToken = response.Interfaces[limit-1].ID
			break
		}
		if wanted {
			response.Interfaces = append(response.Interfaces, eni.xml())
		}
	}
	return response.reply(call)
}

func (n *Interfaces) change(call *Call) Reply {
	id := call.Form.Get("NetworkInterfaceId")
	if call.Action == "DetachNetworkInterface" {
		id = strings.Replace(call.Form.Get("AttachmentId"), "-attach", "", 1)
	}
	eni := n.byID[id]
	switch {
	case eni == nil:
		return noSuchInterface(call, id)
	case eni.Service != "":
		return call.Fail(http.StatusBadRequest, "OperationNotPermitted", "You are not allowed to manage 'ela-attach' attachments.")
	case eni.inUse() && (call.Action == "DeleteNetworkInterface" || call.Action == "AttachNetworkInterface"):
		return call.Fail(http.StatusBadRequest, "InvalidParameterValue", "Network interface '"+id+"' is currently in use.")
	case call.Action == "DeleteNetworkInterface":
		delete(n.byID, id)
	case call.Action == "AttachNetworkInterface":
		eni.Instance, eni.DeleteOnTermination = call.Form.Get("InstanceId"), false
		eni.DeviceIndex, _ = strconv.Atoi(call.Form.Get("DeviceIndex"))
		return interfacesResponse{Attachment: eni.attachmentID()}.reply(call)
	case eni.Instance == "":
		return call.Fail(http.StatusBadRequest, "InvalidAttachmentID.NotFound", "The interface "+id+" is not attached.")
	case call.Action == "DetachNetworkInterface":
		eni.Instance, eni.DeleteOnTermination = "", false
	case call.Form.Get("Attachment.AttachmentId") == eni.attachmentID():
		eni.DeleteOnTermination = call.Form.Get("Attachment.DeleteOnTermination") == "true"
	default:
		return call.Broken(fmt.Errorf("the proxy lacks this form of %s", call.Action))
	}
	return interfacesResponse{}.reply(call)
}

func noSuchInterface(call *Call, id string) Reply {
	return call.Fail(http.StatusBadRequest, "InvalidNetworkInterfaceID.NotFound", "The networkInterface ID '"+id+"' does not exist")
}
