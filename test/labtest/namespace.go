package labtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// MainInNamespace is Main for tests beside a program that listens on every address.
func MainInNamespace(m *testing.M, clusters int) {
	if err := raiseLoopback(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	Main(m, clusters)
}

// raiseLoopback insists on a new network namespace, in which every interface is down.
func raiseLoopback() error {
	interfaces, err := net.Interfaces()
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 {
			return errors.New("these tests run only in the network namespace that their make target sets up")
		}
	}
	socket, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	request, requestErr := unix.NewIfreq("lo")
	if err := errors.Join(err, socketErr, requestErr); err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), unix.Close(socket))
}
