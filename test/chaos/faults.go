//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/retry"
)

// fault breaks something. It may leave processes down: they are started again afterwards.
type fault struct {
	name string
	do   func(*world, context.Context) error
}

var clusterFaults = []fault{
	{"kill", (*world).kill},
	{"stop", (*world).stop},
	{"freeze", (*world).freeze},
	{"scale", (*world).scale},
	{"cut", (*world).cut},
	{"reset", (*world).reset},
	{"kill-leader", (*world).killLeader},
	{"freeze-leader", (*world).freezeLeader},
	{"kill-both", (*world).killBoth},
	{"restart-bus", (*world).restartBus},
	{"store-down", (*world).storeDown},
	{"full-disk", (*world).fillNode},
}

var embeddedFaults = []fault{
	{"kill", (*world).kill},
	{"stop", (*world).stop},
	{"freeze", (*world).freeze},
	{"full-disk", (*world).fillEmbedded},
}

func (w *world) inflict(ctx context.Context, f fault) error {
	w.pause(ctx, time.Second)
	for _, s := range w.services {
		if !s.Running() {
			return fmt.Errorf("%s has exited by itself", s.Name)
		}
	}
	if err := f.do(w, ctx); err != nil {
		return err
	}
	return w.mend(ctx)
}

// pause lets between half and one and a half times d pass.
func (w *world) pause(ctx context.Context, d time.Duration) {
	retry.Sleep(ctx, d/2+time.Duration(w.rand.Int64N(int64(d))))
}

func (w *world) anyService() *cluster.Service { return w.services[w.rand.IntN(len(w.services))] }

// takeOut does something to an assembler, and waits until others have claimed all its partitions.
func (w *world) takeOut(ctx context.Context, name string, s *cluster.Service, do func()) error {
	owned, err := partitionsOf(ctx, s)
	began := time.Now()
	if do(); err != nil || len(w.services) == 1 {
		return err
	}
	return until(ctx, func(context.Context) error {
		at, err := w.chain.claimed(owned, began)
		if err == nil {
			w.takeovers[name] = append(w.takeovers[name], at.Sub(began))
		}
		return err
	})
}

func (w *world) kill(ctx context.Context) error {
	s := w.anyService()
	return w.takeOut(ctx, "kill", s, s.Kill)
}

func (w *world) stop(ctx context.Context) error {
	s := w.anyService()
	return w.takeOut(ctx, "stop", s, s.Stop)
}

// freeze makes a stale owner: it wakes after its partitions have moved on without it.
func (w *world) freeze(ctx context.Context) error {
	s := w.anyService()
	defer s.Signal(syscall.SIGCONT)
	defer w.pause(ctx, 2*time.Second)
	return w.takeOut(ctx, "freeze", s, func() { s.Signal(syscall.SIGSTOP) })
}

func (w *world) scale(ctx context.Context) error {
	stays := w.anyService()
	for _, s := range w.services {
		if s != stays {
			s.Stop()
		}
	}
	w.pause(ctx, 2*time.Second)
	return nil
}

// cut also makes a stale owner, whose last writes arrive long after it gave up on them.
func (w *world) cut(ctx context.Context) error {
	s := w.anyService()
	flowing := &w.cables[s].flowing
	defer flowing.Unlock()
	defer w.pause(ctx, 2*time.Second)
	return w.takeOut(ctx, "cut", s, flowing.Lock)
}

func (w *world) reset(ctx context.Context) error {
	for range 6 {
		w.cables[w.anyService()].reset()
		w.pause(ctx, 300*time.Millisecond)
	}
	return nil
}

// onLeader does something to the node that leads EVENTS or TRACES.
func (w *world) onLeader(ctx context.Context, do func(*cluster.Process) error) error {
	stream := []bus.Stream{w.admin.Events(), w.admin.Traces()}[w.rand.IntN(2)]
	leader := -1
	err := until(ctx, func(ctx context.Context) error {
		info, err := stream.Info(ctx)
		if err == nil {
			leader = slices.IndexFunc(w.nats.Nodes, func(p *cluster.Process) bool { return p.Name == info.Cluster.Leader })
		}
		return err
	})
	if err != nil {
		return err
	}
	return do(w.nats.Nodes[leader])
}

func (w *world) killLeader(ctx context.Context) error {
	return w.onLeader(ctx, func(node *cluster.Process) error {
		node.Kill()
		w.pause(ctx, 6*time.Second)
		return nil
	})
}

// freezeLeader makes a node that wakes believing that it still leads.
func (w *world) freezeLeader(ctx context.Context) error {
	return w.onLeader(ctx, func(node *cluster.Process) error {
		node.Signal(syscall.SIGSTOP)
		w.pause(ctx, 8*time.Second)
		node.Signal(syscall.SIGCONT)
		return nil
	})
}

// killBoth is the loss of a machine that had a node and an assembler.
func (w *world) killBoth(ctx context.Context) error {
	w.anyService().Kill()
	return w.killLeader(ctx)
}

func (w *world) restartBus(ctx context.Context) error {
	w.nats.Kill()
	w.pause(ctx, 2*time.Second)
	return nil
}

func (w *world) storeDown(ctx context.Context) error {
	w.database.Stop()
	w.pause(ctx, 4*time.Second)
	return w.database.Resume()
}

// fill makes every write of a process to a file fail, until it says that it is unwell and for a while after.
func (w *world) fill(ctx context.Context, p *cluster.Process) error {
	limit := func(bytes uint64) error {
		return unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil)
	}
	if err := limit(0); err != nil {
		return err
	}
	err := until(ctx, func(context.Context) error {
		if p.Check() == nil {
			return fmt.Errorf("%s is ready with a full disk", p.Name)
		}
		return nil
	})
	w.pause(ctx, 3*time.Second)
	return errors.Join(err, limit(unix.RLIM_INFINITY))
}

// fillNode ends as a supervisor would end it: nats-server writes again only after a restart.
func (w *world) fillNode(ctx context.Context) error {
	return w.onLeader(ctx, func(node *cluster.Process) error {
		defer node.Kill()
		return w.fill(ctx, node)
	})
}

// fillEmbedded restarts nothing: the service must recover by itself.
func (w *world) fillEmbedded(ctx context.Context) error {
	s := w.services[0]
	if err := w.fill(ctx, &s.Process); err != nil {
		return err
	}
	return s.Await(ctx)
}
