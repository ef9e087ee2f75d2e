package natsd

import (
	"crypto/subtle"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
)

// Access lists the subjects that a client may use. The zero Access allows everything.
type Access struct{ Publish, Subscribe []string }

// door admits clients. One with limited access gets an account of its own kind,
// which imports what it may publish to. Permissions alone would not hold it: the
// server answers to any reply subject, and beside the streams that answer would be stored.
type door struct {
	admit  func(token string) *Access
	key    string
	server *server.Server

	mu       sync.Mutex
	accounts map[string]*server.Account
}

func (d *door) Check(client server.ClientAuthentication) bool {
	token := client.GetOpts().Token
	if subtle.ConstantTimeCompare([]byte(token), []byte(d.key)) == 1 {
		return true
	}
	access := d.admit(token)
	if access == nil || access.Publish == nil && access.Subscribe == nil {
		return access != nil
	}
	account, err := d.account(access.Publish)
	if err != nil {
		d.server.Errorf("could not admit a client: %v", err)
		return false
	}
	client.RegisterUser(&server.User{Account: account, Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: access.Publish}, Subscribe: &server.SubjectPermission{Allow: access.Subscribe},
	}})
	return true
}

func (d *door) account(subjects []string) (*server.Account, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	kind := strings.Join(subjects, " ")
	if account := d.accounts[kind]; account != nil {
		return account, nil
	}
	home := d.server.GlobalAccount()
	account, _ := d.server.LookupOrRegisterAccount("guests-" + strconv.Itoa(len(d.accounts)))
	for _, subject := range subjects {
		answers := server.Singleton
		if strings.HasPrefix(subject, "$JS.API.DIRECT.GET.") {
			answers = server.Streamed
		}
		if err := home.AddServiceExportWithResponse(subject, answers, nil); err != nil {
			return nil, err
		}
		if err := account.AddServiceImport(home, subject, subject); err != nil {
			return nil, err
		}
	}
	d.accounts[kind] = account
	return account, nil
}
