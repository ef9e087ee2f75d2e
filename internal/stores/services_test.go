//go:build services

package stores_test

import (
	"testing"

	"github.com/spanloom/spanloom/internal/testkit/servers"
)

func TestServicesCopy(t *testing.T) {
	postgres, mongo := servers.Start(t, servers.Postgres), servers.Start(t, servers.Mongo)
	copyAlong(t, sqliteURL(t), postgres.Database(t), mongo.Database(t), sqliteURL(t))
}
