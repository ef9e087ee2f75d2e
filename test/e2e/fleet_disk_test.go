//go:build linux && services

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
)

// onSmallDisk starts a service whose data is on a tmpfs of 48 MiB, which a user namespace lets anyone mount.
// It returns the path by which this process reaches that disk.
func onSmallDisk(t *testing.T, args ...string) (*rig.Service, string) {
	s, disk := rig.New(t, args...), t.TempDir()
	cmd := rig.Command(t, "cmd/assembler", append(s.Args[2:], "--data", disk)...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `mount -t tmpfs -o size=48m tmpfs "$0" && exec "$@"`, disk}, cmd.Args...)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	awaitReport(t, s, isReady)
	return s, fmt.Sprintf("/proc/%d/root%s", cmd.Process.Pid, disk)
}

func isReady(r *status.Report) bool { return r.Ready }

func TestServicesDefaultCapsFitASmallDisk(t *testing.T) {
	t.Parallel()
	s, _ := onSmallDisk(t, "--store", "none")
	b, random := s.Bus(), rand.NewChaCha8([32]byte{})
	for turn := range 100 { // Events and results together are twice the disk.
		list := wholeTurns(workload.Workload{}, turn, turn+1)[0]
		for i := range list {
			for _, key := range []string{"a", "b"} {
				noise := make([]byte, 2500)
				_, _ = random.Read(noise)
				list[i].Attrs = append(list[i].Attrs, events.String(key, fmt.Sprintf("% x", noise)))
			}
		}
		frames := bus.Frames(bus.Key(list[0].Session), list)
		testkit.Eventually(t, func() error {
			err := b.Publish(t.Context(), frames)
			if err != nil && strings.Contains(err.Error(), "no space left") {
				t.Fatalf("turn %d: %v", turn, err)
			}
			return err
		})
	}
}

func TestServicesAFullDiskRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	s, disk := onSmallDisk(t)
	b, load, taken := s.Bus(), workload.Workload{ErrorShare: 0.5}, 20
	heads, tails := halves(load, taken)
	publishAll(t, b, heads...)
	filler := disk + "/filler"
	if err := os.WriteFile(filler, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	testkit.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		list := wholeTurns(load, taken, taken+1)[0]
		err := b.Publish(ctx, bus.Frames(bus.Key(list[0].Session), list))
		if errors.Is(err, bus.ErrFull) {
			return nil
		} else if err == nil {
			taken++
		}
		return fmt.Errorf("not refused as full: %w", err)
	})
	if err := accepts(s, eventOf("s", "refused", "keepalive", ""))(); err == nil || !strings.Contains(err.Error(), "no space left on device") {
		t.Errorf("the gateway answered %v", err)
	}
	awaitReport(t, s, func(r *status.Report) bool {
		return !r.Ready && strings.Contains(r.Problems[0], "no space left on device")
	})

	testkit.Must(t, os.Remove(filler))
	awaitReport(t, s, isReady)
	publishAll(t, b, append(tails, wholeTurns(load, taken, taken+10)...)...)
	wantWhole(t, s.AwaitSummaries("", taken+10))
}
