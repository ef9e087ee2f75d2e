//go:build linux

package main

import (
	"net"
	"sync"
)

// cable is an assembler's way to the nodes, which can be cut.
type cable struct {
	addresses []string
	listeners []net.Listener

	// flowing is held for writing during a cut. Bytes wait for it, as they do in
	// a network that has stopped passing them, and arrive late.
	flowing sync.RWMutex
	conns   sync.Map
}

func newCable(targets []string) (*cable, error) {
	c := &cable{}
	for _, target := range targets {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		c.addresses, c.listeners = append(c.addresses, l.Addr().String()), append(c.listeners, l)
		go c.accept(l, target)
	}
	return c, nil
}

func (c *cable) accept(l net.Listener, target string) {
	for {
		client, err := l.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			client.Close()
			continue
		}
		go c.pass(client, server)
		go c.pass(server, client)
	}
}

func (c *cable) pass(from, to net.Conn) {
	c.conns.Store(from, nil)
	defer c.conns.Delete(from)
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, readErr := from.Read(buffer)
		c.flowing.RLock()
		c.flowing.RUnlock() //nolint:gocritic,staticcheck // Only waits out a cut.
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// reset drops every connection, with whatever was on its way.
func (c *cable) reset() {
	for conn := range c.conns.Range {
		conn.(net.Conn).Close()
	}
}

func (c *cable) close() {
	for _, l := range c.listeners {
		l.Close()
	}
	c.reset()
}
