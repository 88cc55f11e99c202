package awsproxy

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/beevik/etree"
)

// Call is one request to AWS.
type Call struct {
	// Service is the IAM prefix, such as ec2, and Action the operation, such as DescribeInstances.
	Service, Action string
	// Form holds the parameters of the query protocols. A changed Form is what gets forwarded.
	Form url.Values
	// Request and Body are as received.
	Request *http.Request
	Body    []byte
}

// IsWrite reports whether the call may change something.
func (c *Call) IsWrite() bool {
	return !c.isDryRun() && !slices.ContainsFunc([]string{"Describe", "List", "Get"}, func(verb string) bool { return strings.HasPrefix(c.Action, verb) })
}

// IsByProvider tells the provider's calls from those of hashicorp/aws and of other programs that have the same key.
func (c *Call) IsByProvider() bool {
	agent := c.Request.UserAgent()
	return strings.Contains(agent, "aws-sdk-go-v2") && !strings.Contains(agent, "terraform-provider-aws")
}

func (c *Call) speaksJSON() bool { return c.Service == "eks" || c.Service == "apigateway" }

func (c *Call) isDryRun() bool { return c.Form.Get("DryRun") == "true" }

// list reads a numbered parameter, given as a format such as "Filter.%d.Name".
func (c *Call) list(format string) []string {
	var values []string
	for i := 1; c.Form.Has(fmt.Sprintf(format, i)); i++ {
		values = append(values, c.Form.Get(fmt.Sprintf(format, i)))
	}
	return values
}

// Reply is AWS's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Handler answers a call.
type Handler func(*Call) Reply

// Layer answers a call itself, or passes it to next.
type Layer func(call *Call, next Handler) Reply

// Fail is an error in the protocol of the call's service.
func (c *Call) Fail(status int, code, message string) Reply {
	detail := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, html.EscapeString(message))
	switch {
	case c.speaksJSON():
		body, _ := json.Marshal(map[string]string{"message": message})
		return Reply{Status: status, Header: http.Header{"X-Amzn-Errortype": {code}}, Body: body}
	case c.Service == "cloudwatch":
		return inCBOR(status, map[string]string{"__type": code, "message": message})
	case c.Service == "ec2":
		return Reply{Status: status, Body: []byte("<Response><Errors>" + detail + "</Errors></Response>")}
	default:
		return Reply{Status: status, Body: []byte("<ErrorResponse>" + detail + "</ErrorResponse>")}
	}
}

// Broken reports a fault in the proxy itself.
func (c *Call) Broken(err error) Reply {
	return c.Fail(http.StatusBadRequest, "LabProxyError", err.Error())
}

// Result is a success in the query protocol of Auto Scaling and load balancing.
func (c *Call) Result(content string) Reply {
	return Reply{Status: http.StatusOK, Body: fmt.Appendf(nil, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", c.Action, content)}
}

func (c *Call) ec2Result(content string) Reply {
	return Reply{Status: http.StatusOK, Body: fmt.Appendf(nil, "<%[1]sResponse>%[2]s</%[1]sResponse>", c.Action, content)}
}

// edit changes the XML of a success.
func (c *Call) edit(reply Reply, change func(*etree.Document)) Reply {
	if reply.Status != http.StatusOK {
		return reply
	}
	document := etree.NewDocument()
	err := document.ReadFromBytes(reply.Body)
	if err == nil {
		change(document)
		reply.Body, err = document.WriteToBytes()
	}
	if err != nil {
		return c.Broken(err)
	}
	return reply
}
